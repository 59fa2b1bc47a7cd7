"""An add of 16 floats through torch.ops, beside the same C function as an in-process custom_op."""

import torch

import in_process
import ophost
from measure import Contender, print_target, print_times, ratio, sample
from small_calls import CUSTOM_OP, add_plugin

OURS = "ophost through torch.ops"


def run(settings):
    library = add_plugin(settings.folder / "operator")
    a, b = torch.rand(2, 16)
    custom_op, _ = in_process.through_torch(library, a, b, "operator")
    with ophost.connect(plugins=[library.parent]) as host:
        operator = ophost.torch.register(host, "add")
        contenders = {
            OURS: Contender("op(a, b)", {"op": operator, "a": a, "b": b}),
            CUSTOM_OP: custom_op,
        }
        for contender in contenders.values():
            contender.check((a + b).numpy())
        for mode in (torch.inference_mode, torch.no_grad):
            with mode():
                busy = sample({k: c.back_to_back for k, c in contenders.items()}, settings.rounds)
                rests = {name: contender.after_rest for name, contender in contenders.items()}
                rested = sample(rests, settings.rounds * 5, quiet=False)
            for title, t, most in [("back to back", busy, 1), ("after 10 ms of rest", rested, 1.4)]:
                print_times(f"A PyTorch operator under {mode.__name__}, {title}", t)
                print_target("ophost / custom_op", ratio(t[OURS], t[CUSTOM_OP]), "x", at_most=most)

"""The add as a model of Triton's Python backend, the only backend that its wheel has."""

import triton_python_backend_utils as backend


class TritonPythonModel:
    def execute(self, requests):
        return [self._answer(request) for request in requests]

    def _answer(self, request):
        a, b = (backend.get_input_tensor_by_name(request, name).as_numpy() for name in "ab")
        return backend.InferenceResponse([backend.Tensor("c", a + b)])

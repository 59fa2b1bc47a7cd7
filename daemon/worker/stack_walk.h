/* Tells the daemon where a crashing thread was. */
#ifndef OPH_STACK_WALK_H
#define OPH_STACK_WALK_H

/* Before any thread starts. */
void oph_stack_walk_init(void);

/* For a handler of a fatal signal, which must not be reset on entry. It uses no heap.
 * The first thread to come sends its frames and returns; the others wait for the worker's end. If
 * the walk faults it sends what it has, and if it hangs the worker dies of `number`. */
void oph_stack_walk_report(int number, void *context);

/* Gives a thread that lasts as long as the worker a stack on which its overflow can be handled. */
void oph_stack_walk_need_signal_stack(void);

#endif

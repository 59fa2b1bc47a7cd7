/* What the parts of the emitter share. The code that it writes rests on <ophost/kernel/...>. */
#ifndef OPH_EMITTER_H
#define OPH_EMITTER_H

#include "compiler.h"
#include "ir/program.h"

/* Lines of code. All zero is empty. */
struct oph_code {
    const char **lines;
    size_t count;
    int indent;
};

OPH_PRINTF(2) void oph_code_line(struct oph_code *code, const char *format, ...);
/* The line and " {", and what follows is indented until the close. */
OPH_PRINTF(2) void oph_code_open(struct oph_code *code, const char *format, ...);
void oph_code_close(struct oph_code *code, const char *line);
void oph_code_append(struct oph_code *code, const struct oph_code *more);
/* Joins its lines. */
const char *oph_code_join(const struct oph_code *code, const char *separator);
/* As a literal of C. */
const char *oph_quoted(const char *text);

struct oph_emitter {
    const struct oph_program *program;
    struct oph_code *code;
    enum {
        OPH_IN_HOST,
        OPH_IN_THREAD,
        OPH_IN_DEVICE
    } place;
    struct oph_code stages, faults;
    void *names;
    int n_stages;
    size_t n_report_words;       /* the most that a device's stage reports */
    const struct oph_stmt *loop; /* the innermost */

    size_t phase;
    uint64_t whole, slotted; /* the stamps of temporaries that the host allocates, by how */
    bool has_vectors, has_services, has_slots;
    /* In a vector loop. */
    const struct oph_stmt *vector_loop;
    const char *on; /* the variable with a bit for each lane that runs */
    int n_masks;
    bool is_wide; /* some vector has 64-bit lanes */
};

struct oph_generated oph_emit(const struct oph_program *program);
/* Of the phase that the emitter is in. */
void oph_emit_memory(struct oph_emitter *emitter);
/* The start of a declaration of its pointer, on the host. */
const char *oph_array_declarator(struct oph_emitter *emitter, struct oph_array *array);

/* ---- names.c ---- */

/* Each ends in "_" or in "_" and a number, as no name of C's or of ours does. */
const char *oph_unique_name(struct oph_emitter *emitter, const char *name);
const char *oph_var_name(struct oph_emitter *emitter, struct oph_var *var);
const char *oph_array_name(struct oph_emitter *emitter, struct oph_array *array);
void oph_forget_names(struct oph_emitter *emitter);
/* In a variable, where float16 is an f32; and in memory. */
const char *oph_value_type(enum oph_type type);
const char *oph_element_type(enum oph_type type);

/* ---- scalars.c ---- */

typedef const char *oph_expr_writer(struct oph_emitter *emitter, const struct oph_expr *expr);
oph_expr_writer oph_scalar;
/* In brackets, unless it needs none. */
oph_expr_writer oph_scalar_operand;
const char *oph_bracketed(const char *text);
/* An element's place in its tensor, with the indices as `write` gives them. */
const char *oph_offset(struct oph_emitter *emitter, const struct oph_expr *element,
                       oph_expr_writer *write);
const char *oph_function_name(const struct oph_expr *call);
/* Whether the operation on float16 values gives one that must be rounded. */
bool oph_needs_rounding(const struct oph_expr *expr);
const char *oph_array_bytes(struct oph_emitter *emitter, const struct oph_array *array);

/* ---- statements.c ---- */

void oph_emit_block(struct oph_emitter *emitter, const struct oph_stmt *list);
/* Its iterations from `first` on, or with NULL all. */
void oph_emit_loop(struct oph_emitter *emitter, const struct oph_stmt *loop, const char *first,
                   const char *count);
/* The value of the loop's variable in that iteration. */
const char *oph_loop_value(struct oph_emitter *emitter, const struct oph_stmt *loop,
                           const char *iteration);
void oph_emit_fault(struct oph_emitter *emitter, const char *condition, struct oph_fault *fault,
                    const char *index, const struct oph_expr *extent);
/* Fails unless the array's pointer has been given memory. */
void oph_emit_memory_check(struct oph_emitter *emitter, struct oph_array *array);

/* ---- vector_expressions.c and vector_loops.c ---- */

oph_expr_writer oph_vector;
const char *oph_vector_type(struct oph_emitter *emitter, enum oph_type type);
/* With NULL it loads. */
const char *oph_vector_access(struct oph_emitter *emitter, const struct oph_expr *element,
                              const char *stored);
void oph_emit_vector_loop(struct oph_emitter *emitter, const struct oph_stmt *loop,
                          const char *first, const char *count);
/* False for one that all lanes do as one. */
bool oph_emit_vector_statement(struct oph_emitter *emitter, const struct oph_stmt *stmt);

/* ---- calls.c ---- */

void oph_emit_call(struct oph_emitter *emitter, const struct oph_stmt *stmt);

/* ---- stages.c ---- */

void oph_emit_stage(struct oph_emitter *emitter, const struct oph_stmt *stage);
/* Whether each work item or thread can have it as a local array. */
bool oph_is_small(const struct oph_program *program, const struct oph_array *array);

#endif

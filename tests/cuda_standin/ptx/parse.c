/* Reads a module. A call is inlined by reading the callee's text again in its place, with the
 * caller's variables as its parameters, so the machine needs no stack. */
#include "ptx/parser.h"

enum {
    MAX_DEPTH = 64,
    MAX_ARGUMENTS = 64
};

struct arguments {
    struct symbol each[MAX_ARGUMENTS];
    unsigned count;
};

static void parse_scope(struct parser *p);

static uint32_t label_new(struct parser *p)
{
    *APPEND(p->labels, p->n_labels) = 0;
    return p->n_labels - 1;
}

/* Declares the labels of the scope that was just opened, since a branch may come first. */
static void declare_labels(struct parser *p)
{
    int depth = 0;
    for (struct token *token = peek(p); token->length && depth >= 0; token++) {
        depth += token_is(token, "{") - token_is(token, "}");
        if (!depth && token_is(token + 1, ":"))
            symbol_add(p, (struct symbol){token, LABEL, .value = label_new(p)});
    }
}

/* body = scope, which `ret` leaves */
static void parse_body(struct parser *p)
{
    uint32_t outer = p->return_label;
    p->return_label = label_new(p);
    expect(p, "{");
    parse_scope(p);
    p->labels[p->return_label] = p->kernel->n_instructions;
    p->return_label = outer;
}

/* arguments = ["(" [name {"," name}] ")"] */
static void take_arguments(struct parser *p, struct arguments *arguments)
{
    if (!take_if(p, "(") || take_if(p, ")"))
        return;
    do {
        if (arguments->count == MAX_ARGUMENTS ||
            !symbol_find(p, take(p), &arguments->each[arguments->count++]))
            parser_fail(p, "unsupported argument");
    } while (take_if(p, ","));
    expect(p, ")");
}

/* Gives the callee's names to the arguments, from the one at *used on. */
static void bind_parameters(struct parser *p, const struct arguments *arguments, unsigned *used)
{
    if (!take_if(p, "(") || take_if(p, ")"))
        return;
    do {
        if (!take_if(p, ".param") || *used == arguments->count) {
            parser_fail(p, "unsupported parameter");
            return;
        }
        struct symbol symbol = arguments->each[(*used)++];
        symbol.name = take_declarator(p, take_attributes(p)).name;
        symbol_add(p, symbol);
    } while (take_if(p, ","));
    expect(p, ")");
}

static void inline_function(struct parser *p, uint32_t start, const struct arguments *arguments)
{
    uint32_t resume = p->at, n_symbols = p->n_symbols;
    unsigned used = 0;
    p->at = start;
    bind_parameters(p, arguments, &used);
    take(p);
    bind_parameters(p, arguments, &used);
    take_if(p, ".noreturn");
    parse_body(p);
    p->at = resume;
    p->n_symbols = n_symbols;
}

/* call = "call" [arguments ","] name ["," arguments] ";" */
static void parse_call(struct parser *p, struct instruction in)
{
    struct arguments arguments = {0};
    take_arguments(p, &arguments);
    take_if(p, ",");
    const struct token *name = take(p);
    take_if(p, ",");
    take_arguments(p, &arguments);
    expect(p, ";");
    struct symbol function;
    if (token_is(name, "__assertfail")) {
        emit_plain(p, in, "__assertfail");
    } else if (symbol_find(p, name, &function) && function.kind == FUNCTION) {
        in.is_guard_negated = !in.is_guard_negated;
        in.target = label_new(p);
        if (in.guard)
            emit_plain(p, in, "bra");
        inline_function(p, (uint32_t)function.value, &arguments);
        p->labels[in.target] = p->kernel->n_instructions;
    } else {
        parser_fail(p, "unsupported call");
    }
}

static void parse_instruction(struct parser *p)
{
    struct instruction in = instruction_begin(p);
    if (take_if(p, "call") || take_if(p, "call.uni")) {
        parse_call(p, in);
    } else if (take_if(p, "ret") || take_if(p, "ret.uni")) {
        in.target = p->return_label;
        emit_plain(p, in, "bra");
        expect(p, ";");
    } else {
        instruction_finish(p, in);
    }
}

/* statement = "{" scope | declaration | name ":" | instruction */
static void parse_statement(struct parser *p)
{
    struct symbol label;
    p->statement = p->at;
    if (take_if(p, "{")) {
        parse_scope(p);
    } else if (take_if(p, ".reg")) {
        declare_registers(p);
    } else if (take_if(p, ".local") || take_if(p, ".param")) {
        declare_locals(p);
    } else if (take_if(p, ".shared")) {
        declare_shared(p, false);
    } else if (take_if(p, ".pragma")) {
        skip_past(p, ";");
    } else if (token_is(peek(p) + 1, ":") && symbol_find(p, peek(p), &label) &&
               label.kind == LABEL) {
        p->labels[label.value] = p->kernel->n_instructions;
        p->at += 2;
    } else if (!take_if(p, ";")) {
        parse_instruction(p);
    }
}

/* scope = {statement} "}" */
static void parse_scope(struct parser *p)
{
    uint32_t n_symbols = p->n_symbols;
    if (++p->depth > MAX_DEPTH)
        parser_fail(p, "unsupported recursion");
    declare_labels(p);
    while (!is_at_end(p) && !token_is(peek(p), "}"))
        parse_statement(p);
    expect(p, "}");
    p->depth--;
    p->n_symbols = n_symbols;
}

static void parse_kernel_parameters(struct parser *p)
{
    struct ptx_kernel *kernel = p->kernel;
    if (!take_if(p, "(") || take_if(p, ")"))
        return;
    do {
        expect(p, ".param");
        struct declaration about = take_declarator(p, take_attributes(p));
        uint32_t offset = place(&kernel->parameter_bytes, about.size_bytes, about.alignment);
        *APPEND(kernel->parameters, kernel->n_parameters) =
            (struct ptx_parameter){offset, about.size_bytes};
        symbol_add(p, (struct symbol){about.name, ADDRESS, .value = PARAMETER_BASE + offset});
        if (kernel->parameter_bytes > 32764)
            parser_fail(p, "the parameters are too large");
    } while (take_if(p, ","));
    expect(p, ")");
}

static void parse_kernel_limits(struct parser *p)
{
    while (!is_at_end(p) && !token_is(peek(p), "{")) {
        const struct token *name = take(p);
        uint32_t values[3] = {take_count(p), 1, 1};
        for (int i = 1; i < 3 && take_if(p, ","); i++)
            values[i] = take_count(p);
        if (token_is(name, ".reqntid"))
            memcpy(p->kernel->required_block, values, sizeof values);
        if (token_is(name, ".reqntid") || token_is(name, ".maxntid"))
            p->kernel->max_threads = OPH_MIN(values[0] * values[1] * values[2], 1024U);
        else if (!token_is(name, ".minnctapersm") && !token_is(name, ".maxnreg"))
            parser_fail(p, "unsupported directive");
    }
}

/* kernel = name parameters {limit} body */
static void parse_kernel(struct parser *p, struct ptx_module *module)
{
    struct ptx_kernel *kernel = p->kernel = APPEND(module->kernels, module->n_kernels);
    p->kernel_number = module->n_kernels;
    uint32_t n_symbols = p->n_symbols;
    const struct token *name = take(p);
    kernel->name = memcpy(zeroed(name->length + 1), name->text, name->length);
    for (int i = 0; i < FIXED_SLOTS; i++)
        slot_new(p, 0);
    parse_kernel_parameters(p);
    parse_kernel_limits(p);
    parse_body(p);
    emit_plain(p, (struct instruction){0}, "exit");
    for (uint32_t i = 0; i < kernel->n_instructions; i++)
        kernel->code[i].target = p->labels[kernel->code[i].target];
    p->n_symbols = n_symbols;
}

/* Skips to the end of a prototype or of a body, and gives whether it was a body. */
static bool skip_definition(struct parser *p)
{
    int depth = 0;
    while (!p->result) {
        const struct token *token = take(p);
        depth += token_is(token, "{") - token_is(token, "}");
        if (!depth && (token_is(token, ";") || token_is(token, "}")))
            return token_is(token, "}");
    }
    return false;
}

static void declare_function(struct parser *p)
{
    uint32_t start = p->at;
    if (take_if(p, "("))
        skip_past(p, ")");
    struct token *name = take(p);
    if (skip_definition(p))
        symbol_add(p, (struct symbol){name, FUNCTION, .value = start});
}

static void check_target(struct parser *p)
{
    const struct token *name = take(p);
    char text[16], *suffix;
    snprintf(text, sizeof text, "%.*s", (int)name->length, name->text);
    long arch = strtol(text + strcspn(text, "0123456789"), &suffix, 10);
    if (*suffix == 'a' ? arch != p->loader->arch : arch > p->loader->arch)
        parser_fail(p, "the device cannot run this target");
    while (take_if(p, ","))
        take(p);
}

/* Kernels are only noted, since they may call functions that are defined after them. */
static void parse_directive(struct parser *p, uint32_t **kernels, uint32_t *n_kernels)
{
    p->statement = p->at;
    bool is_extern = take_if(p, ".extern");
    (void)(take_if(p, ".visible") || take_if(p, ".weak") || take_if(p, ".common"));
    if (take_if(p, ".version") || take_if(p, ".address_size")) {
        take(p);
    } else if (take_if(p, ".target")) {
        check_target(p);
    } else if (take_if(p, ".entry")) {
        uint32_t start = p->at;
        if (skip_definition(p))
            *APPEND(*kernels, *n_kernels) = start;
    } else if (take_if(p, ".func")) {
        declare_function(p);
    } else if (take_if(p, ".shared")) {
        declare_shared(p, is_extern);
    } else if (!is_extern && (take_if(p, ".global") || take_if(p, ".const"))) {
        declare_global(p);
    } else if (take_if(p, ".section") || take_if(p, ".pragma")) {
        skip_definition(p);
    } else {
        parser_fail(p, "unsupported directive");
    }
}

oph_cu_result ptx_module_init(struct ptx_module *module, const char *text, size_t length,
                              const struct ptx_loader *loader)
{
    struct parser p = {.loader = loader};
    uint32_t *kernels = NULL, n_kernels = 0;
    *module = (struct ptx_module){0};
    tokens_read(&p, text, length);
    while (!is_at_end(&p))
        parse_directive(&p, &kernels, &n_kernels);
    for (uint32_t i = 0; i < n_kernels && !p.result; i++) {
        p.at = p.statement = kernels[i];
        parse_kernel(&p, module);
    }
    free(kernels);
    free(p.tokens);
    free(p.symbols);
    free(p.labels);
    return p.result;
}

void ptx_module_fini(struct ptx_module *module)
{
    for (uint32_t i = 0; i < module->n_kernels; i++) {
        free(module->kernels[i].name);
        free(module->kernels[i].parameters);
        free(module->kernels[i].code);
        free(module->kernels[i].slots);
    }
    free(module->kernels);
}

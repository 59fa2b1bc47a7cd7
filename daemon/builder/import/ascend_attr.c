/* Turns an attribute's type and default into a manifest's declaration. */
#include "ascend.h"

#include "protocol/scanner.h"

static const struct {
    const char *spellings; /* in small letters, without underscores */
    const char *zero;
} types[] = {[OPH_ATTR_BOOL] = {"bool", "false"},
             [OPH_ATTR_INT] = {"int", "0"},
             [OPH_ATTR_FLOAT] = {"float", "0.0"},
             [OPH_ATTR_STR] = {"str string", "\"\""},
             [OPH_ATTR_BOOL_LIST] = {"listbool", "[]"},
             [OPH_ATTR_INT_LIST] = {"listint", "[]"},
             [OPH_ATTR_FLOAT_LIST] = {"listfloat", "[]"},
             [OPH_ATTR_STR_LIST] = {"liststr liststring", "[]"},
             [OPH_ATTR_INT_LIST_LIST] = {"listlistint", "[]"}};

static oph_status find_type(const struct oph_yaml *given, oph_attr_type *out_type, oph_error *err)
{
    const char *word = oph_text_replace(oph_text_in_small_letters(given->text), "_", "");
    for (size_t i = 0; i < OPH_COUNT(types); i++) {
        *out_type = (oph_attr_type)i;
        if (oph_text_is_among(word, types[i].spellings))
            return OPH_OK;
    }
    return oph_yaml_fail(given, err,
                         "unknown attribute type \"%.200s\"; expected bool, int, float, str, "
                         "listBool, listInt, listFloat, listStr or listListInt",
                         given->text);
}

/* A manifest's strings have no escapes, so NULL for one that it cannot spell. */
static const char *spell_string(const char *text, bool in_list)
{
    if (!strchr(text, '"'))
        return oph_pool_format("\"%s\"", text);
    if (!strchr(text, '\''))
        return oph_pool_format("'%s'", text);
    bool bare = !in_list && !strchr("\"' \t\r\n", text[0]) &&
                oph_trimmed_length(text, strlen(text)) == strlen(text);
    return bare ? text : NULL;
}

static oph_status spell_json_list(const struct oph_yaml *list, oph_attr_type type, int depth,
                                  const char **out_text, oph_error *err)
{
    struct oph_words items = {0};
    bool spelt = true;
    for (size_t i = 0; i < list->count; i++) {
        const struct oph_yaml *item = list->entries[i].value;
        const char *text = item->text;
        if (item->kind == OPH_YAML_LIST && type == OPH_ATTR_INT_LIST_LIST && depth == 1)
            OPH_TRY(spell_json_list(item, type, 2, &text, err));
        else if (item->kind == OPH_YAML_TEXT && type == OPH_ATTR_STR_LIST)
            text = spell_string(text, true);
        else if (item->kind != OPH_YAML_TEXT || !*text || strpbrk(text, ",[]"))
            return oph_yaml_fail(item, err, "item %zu of the default does not fit %s", i + 1,
                                 oph_attr_type_name(type));
        spelt = spelt && text;
        oph_words_add(&items, text ?: "");
    }
    *out_text = spelt ? oph_pool_format("[%s]", oph_words_join(&items, ", ")) : NULL;
    return OPH_OK;
}

/* Gives NULL for a default that a manifest cannot spell. The manifest's reader checks the rest. */
static oph_status spell_default(const struct oph_yaml *given, oph_attr_type type,
                                const char **out_text, oph_error *err)
{
    bool is_list = type >= OPH_ATTR_BOOL_LIST;
    if (given->kind == OPH_YAML_LIST && is_list)
        return spell_json_list(given, type, 1, out_text, err);
    if (given->kind != OPH_YAML_TEXT)
        return oph_yaml_fail(given, err, "the default does not fit %s", oph_attr_type_name(type));
    const char *text = given->text;
    if (type == OPH_ATTR_STR) {
        *out_text = spell_string(text, false);
        return OPH_OK;
    }
    /* Lists also come as C++ spells them, and with no brackets at all. */
    if (type != OPH_ATTR_STR_LIST)
        text =
            oph_text_replace(oph_text_replace(oph_text_in_small_letters(text), "{", "["), "}", "]");
    text += strspn(text, " \t");
    if (type == OPH_ATTR_BOOL && oph_text_is_among(text, "0 1"))
        text = text[0] == '1' ? "true" : "false";
    *out_text = is_list && text[0] != '[' ? oph_pool_format("[%s]", text) : text;
    return OPH_OK;
}

/* Its author may have meant the quotes or the comment as syntax, which a value has none of. */
static bool looks_like_syntax(const char *text)
{
    size_t length = strlen(text);
    return (length > 1 && strchr("\"'", text[0]) && text[length - 1] == text[0]) ||
           strstr(text, " #") || strstr(text, "\t#");
}

oph_status oph_ascend_settle_attr(struct oph_draft *draft, const struct oph_ascend_op *op,
                                  struct oph_ascend_attr *attr, oph_error *err)
{
    oph_attr_type type;
    OPH_TRY(find_type(attr->given_type, &type, err));
    const struct oph_yaml *given = attr->default_value;
    if (given && given->kind == OPH_YAML_TEXT && !*given->text && type != OPH_ATTR_STR)
        given = NULL;
    const char *param_type = attr->param_type ? oph_text_in_small_letters(attr->param_type->text)
                             : given          ? "optional"
                                              : "required";
    if (attr->param_type && !oph_text_is_among(param_type, "required optional"))
        return oph_yaml_fail(attr->param_type, err,
                             "attribute \"%s\" is \"%.200s\", expected required or optional",
                             attr->given_name->text, attr->param_type->text);
    const char *value = types[type].zero;
    if (given)
        OPH_TRY(spell_default(given, type, &value, err));
    bool required = oph_streq(param_type, "required");
    if (given && (required || !value))
        oph_draft_note(
            draft, given, op->place->text, "left out the default of \"%s\", %s", attr->name,
            required ? "which is required" : "which has both kinds of quote; calls must give it");
    else if (given && type == OPH_ATTR_STR && op->is_ini && looks_like_syntax(given->text))
        oph_draft_note(draft, given, op->place->text,
                       "the default of \"%s\" is all of the text %.200s, since a value has no "
                       "quoting, and only \";\" starts a comment after it",
                       attr->name, given->text);
    attr->declaration = required || !value
                            ? oph_attr_type_name(type)
                            : oph_pool_format("%s = %s", oph_attr_type_name(type), value);
    return OPH_OK;
}

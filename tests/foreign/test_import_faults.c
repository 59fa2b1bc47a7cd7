/* A wrong or ambiguous description gets its file, line and cause, and leaves nothing behind. */
#include "foreign.h"

#include <sys/stat.h>

#define INI "[Op]\ninput0.name=x\ninput0.dtype=float,int8\n"
#define ATTR INI "attr.list=a\n"
#define MSOPGEN                                                                                    \
    "[{\"op\": \"Op\",\n\"input_desc\": [{\"name\": \"x\", \"type\": [\"fp16\", \"fp32\"]}],\n"
#define SIMA "{\"code\": \"\",\n\"datatype\": \"int8\",\n"

static const struct {
    const char *text;
    int line;
    const char *cause;
} faults[] = {
    {"", 1, "describes no op"},
    {"; nothing\n[Op]\n", 2, "has no input and no output"},
    {"input0.name=x\n[Op]\n", 1, "comes before any [OpName]"},
    {INI "input0.format\n", 4, "expected [OpName], group.field=value"},
    {INI "[Other\n", 4, "expected [OpName]"},
    {INI "[Other] input0.name=x\n", 4, "follows the op's name"},
    {INI "opInfo.engine=DNN_VM_AICPU\n", 4, "AI-CPU dialect"},
    {INI "\n" INI, 5, "op \"Op\" comes twice, first on line 1"},
    {INI "input0.dtype=int8\n", 4, "has another value on line 3"},
    {INI "input0.format=ND\n", 4, "has length 1, and the list on line 3 has length 2"},
    {INI "output0.name=y\noutput0.dtype=float,float,float\n", 5,
     "dtype list of \"y\" has length 3"},
    {INI "output0.name=y\n", 4, "\"y\" has no list of dtypes"},
    {INI "output0.name=y\noutput0.dtype=float,,float\n", 5, "entry 2 of the list is empty"},
    {INI "output0.name=y\noutput0.dtype=float,flaot16\n", 5, "did you mean \"float16\""},
    {INI "input0.format=ND,N}\n", 4, "the format \"N}\""},
    {INI "input2.name=z\n", 4, "there is input2.name, but no input1.name"},
    {INI "Input2.Name=z\n", 4, "there is Input2.Name, but no input1.name"},
    {INI "attr.list=\"a,b\"\n", 4, "not a C identifier"},
    {INI "input00.name=z\n", 4, "there is input00.name"},
    {INI "output0.dtype=float,float\n", 4, "no output0.name"},
    {INI "input1.name=x\n", 4, "\"x\" comes twice, first on line 2"},
    {INI "input1.name=a*/b\n", 4, "not a C identifier"},
    {INI "input1.name=\xb5\n", 4, "not UTF-8"},
    {INI "input0.paramType=sometimes\n", 4, "expected required, optional or dynamic"},
    {INI "input0.valueDepend=maybe\n", 4, "expected required, optional or ignored"},
    {INI "needCheckSupport.flag=maybe\n", 4, "expected true or false"},
    {INI "output0.name=x\noutput0.dtype=float,uint8\n", 5, "in entry 2 it is uint8"},
    {INI "output0.name=x\noutput0.paramType=dynamic\n", 5, "only one of them is dynamic"},
    {INI "output0.name=y\noutput0.dtype=float,float\noutput0.initValue=lots\n", 6, "lots"},
    {INI "output0.name=y\noutput0.dtype=float,float\noutput0.initValue={1\n", 6, "nor JSON"},
    {INI "opFile.value=../up\n", 4, "without folder or ending"},
    {INI "opInterface.value=f(){}\n", 4, "not a C identifier"},
    {"[My Op]\ninput0.name=x\n", 1, "not a C identifier"},
    {"\n[Op]\ninput0.name=x\ninput0.dtype=qint8\n", 2, "no op remains"},
    {ATTR, 4, "there is no attr_a.type"},
    {INI "attr.list=a,a\nattr_a.type=int\n", 4, "has \"a\" twice"},
    {ATTR "attr_a.type=tensor\n", 5, "unknown attribute type \"tensor\""},
    {ATTR "attr_a.type=int\nattr_a.paramType=dynamic\n", 6, "expected required or optional"},
    {ATTR "attr_a.type=int\nattr_a.defaultValue=1.5\n", 6, "expected an integer"},
    {ATTR "attr_a.type=int\nattr_a.defaultValue=1 # 2\n", 6, "# 2"},
    {ATTR "attr_a.type=listInt\nattr_a.defaultValue=[1, x]\n", 6, "expected an integer"},
    {MSOPGEN "}]", 3, "not valid JSON"},
    {MSOPGEN "\"op\": \"Other\"}]", 3, "duplicate object key"},
    {MSOPGEN "\"attr\": \"\\u0000\"}]", 3, "must not hold a NUL"},
    {"\n{\"name\": \"Op\"}", 2, "neither msopgen JSON"},
    {MSOPGEN "\"attr\": []},\n7]", 4, "is an object with \"op\""},
    {MSOPGEN "\"attr\": {}}]", 3, "\"attr\" must be a list"},
    {MSOPGEN "\"output_desc\": [\n{\"type\": \"fp16\"}]}]", 4, "is an object with \"name\""},
    {MSOPGEN "\"output_desc\": [{\"name\": null}, {\"name\": 1}]}]", 3, "with \"name\""},
    {MSOPGEN "\"output_desc\": [{\"name\": \"y\", \"type\": []}]}]", 3, "\"type\" is empty"},
    {MSOPGEN "\"output_desc\": [{\"name\": \"y\", \"type\": [\"fp16\",\n\"fp8\"]}]}]", 4,
     "unknown dtype \"fp8\""},
    {MSOPGEN "\"output_desc\": [{\"name\": \"y\", \"type\": \"fp16, fp16, fp16\"}]}]", 3,
     "has length 3, and the list on line 2 has length 2"},
    {MSOPGEN "\"attr\": [{\"name\": \"a\", \"type\": \"int\",\n\"default_value\": [1]}]}]", 4,
     "does not fit int"},
    {MSOPGEN
     "\"attr\": [{\"name\": \"a\", \"type\": \"list_int\", \"default_value\": [\"1,2\"]}]}]",
     3, "item 1 of the default"},
    {SIMA "\"compiler_flags\": \"\"}", 1, "has no \"func_name\""},
    {SIMA "\"func_name\": \"../f\"}", 3, "not a C identifier"},
    {"{\"code\": \"\", \"func_name\": \"f\",\n\"datatype\": \"int8[3]\"}", 2, "\"int8[3]\""},
    {SIMA "\"func_name\": \"f\",\n\"compiler_flags\": \"-DA='\"}", 4, "not closed"},
    {SIMA "\"func_name\": \"f\", \"constant_attrs\": {\n\"A\": \"1\\n2\"}}", 4,
     "more than one line"},
};

static void require_fault(int line, const char *cause)
{
    const char *message = EXITS(1, "import", "description", "-o", "plugin").err;
    REQUIRE_CONTAINS(message, test_format("ophost: description:%d: ", line));
    REQUIRE_CONTAINS(message, cause);
    ck_assert_int_ne(access("plugin", F_OK), 0);
}

TEST_EACH(each_fault_is_named, COUNT(faults))
{
    test_write("description", faults[_i].text);
    require_fault(faults[_i].line, faults[_i].cause);
}

TEST(text_in_utf16_is_refused)
{
    test_write_bytes("description", "\xff\xfe[\0O\0p\0]\0", 10);
    require_fault(1, "UTF-8");
}

TEST(what_is_no_small_file_is_refused_at_once)
{
    REQUIRE_FAILURE("cannot read missing.ini", "import", "missing.ini", "-o", "plugin");
    ck_assert_int_eq(mkfifo("fifo", 0600), 0);
    REQUIRE_FAILURE("fifo", "import", "fifo", "-o", "plugin");
    test_write("large.ini", "");
    ck_assert_int_eq(truncate("large.ini", (1 << 20) + 1), 0);
    REQUIRE_FAILURE("over the limit of 1048576", "import", "large.ini", "-o", "plugin");
}

TEST(an_op_past_the_limits_is_refused)
{
    const char *text = "[Op]\n";
    for (int i = 0; i <= OPH_MAX_TENSORS; i++)
        text = test_format("%sinput%d.name=x%d\n", text, i, i);
    test_write("description", text);
    require_fault(1, "has 65 tensors");
}

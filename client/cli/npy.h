/* Reads and writes NumPy's .npy files. Every error names the file. */
#ifndef OPH_NPY_H
#define OPH_NPY_H

#include "protocol/dtype.h"

#include <limits.h>
#include <sys/stat.h>

#define OPH_NPY_MAGIC "\x93NUMPY"
#define OPH_NPY_MAX_HEADER_BYTES OPH_MIB

/* ---- Reading. Data always arrives dense, row-major and in this machine's byte order. ---- */

/* The whole file at once. The caller passes *out_data to free(). */
OPH_MUST_CHECK oph_status oph_npy_load(const char *path, oph_spec *out_spec, void **out_data,
                                       oph_error *err);

/* In two steps, so that the caller can supply the memory. All zero is closed. */
struct oph_npy_reader {
    oph_spec spec;
    size_t size_bytes; /* as a tensor; the file's form may differ */
    /* ml_dtypes saves all its types of up to 8 bits alike, so oph_npy_set_dtype must say which. */
    bool is_untyped;
    /* Set when init fails since this is no .npy file. `head` is what has been taken from `file`. */
    bool is_foreign;
    char head[sizeof OPH_NPY_MAGIC - 1];
    size_t head_bytes;
    const char *path;
    FILE *file;

    bool fortran_order, swapped;
    size_t stored_bytes, item_bytes;
    size_t unit_bytes; /* what a byte order applies to */
    void *strings;     /* already read, since that alone tells their size */
};

/* Reads the header. Borrows path, which may name a pipe. Needs fini whatever the status. */
OPH_MUST_CHECK oph_status oph_npy_reader_init(struct oph_npy_reader *reader, const char *path,
                                              oph_error *err);
void oph_npy_set_dtype(struct oph_npy_reader *reader, oph_dtype dtype);
/* Fills reader->size_bytes of data. */
OPH_MUST_CHECK oph_status oph_npy_read(struct oph_npy_reader *reader, void *data, oph_error *err);
void oph_npy_reader_fini(struct oph_npy_reader *reader);
#define OPH_NPY_READER(name) OPH_AUTO(oph_npy_reader_fini) struct oph_npy_reader name = {0}

/* Sets the reader's spec, size and layout from a header's text. The error names no file. */
OPH_MUST_CHECK oph_status oph_npy_parse_header(struct oph_npy_reader *reader, const char *text,
                                               oph_error *err);

/* ---- Writing. The bytes are numpy.save's. Tensors must be dense, in either order. ---- */

/* The three steps below, at once. */
OPH_MUST_CHECK oph_status oph_npy_save(const char *path, const oph_tensor *tensor, oph_error *err);

enum oph_file_form {
    OPH_FILE_NPY,
    OPH_FILE_RAW,  /* the characters of a `bytes` tensor */
    OPH_FILE_LINES /* its strings, a line each */
};

/* A regular file is left alone until the commit replaces it. Anything else, such as a pipe or
 * /dev/stdout, is written directly. All zero is finished. */
struct oph_npy_writer {
    const char *path;
    enum oph_file_form form; /* may be set after init */
    bool direct;
    int inherited_fd;         /* the fd of ours that path names, or -1 */
    char target[PATH_MAX];    /* absolute, with links followed */
    char temporary[PATH_MAX]; /* empty unless that file exists */
};

/* Refuses a path that cannot be written, and leaves nothing on disk. Borrows path. */
OPH_MUST_CHECK oph_status oph_npy_writer_init(struct oph_npy_writer *writer, const char *path,
                                              oph_error *err);
OPH_MUST_CHECK oph_status oph_npy_write(struct oph_npy_writer *writer, const oph_tensor *tensor,
                                        oph_error *err);
OPH_MUST_CHECK oph_status oph_npy_commit(struct oph_npy_writer *writer, oph_error *err);
/* Drops what was written but not committed. */
void oph_npy_writer_fini(struct oph_npy_writer *writer);

/* ---- Between a tensor's form and a file's. ---- */

/* From the reader's strings of one width, padded with NULs, to the layout of `bytes`. */
OPH_MUST_CHECK oph_status oph_npy_decode_strings(struct oph_npy_reader *reader, const char *stored,
                                                 oph_error *err);

struct oph_npy_body {
    const char *data;
    size_t size_bytes, item_bytes;
    char *owned; /* for free(); NULL where data is the tensor's own */
};

OPH_MUST_CHECK oph_status oph_npy_encode(const oph_tensor *tensor, enum oph_file_form form,
                                         struct oph_npy_body *out_body, oph_error *err);

/* The letter for a dtype in a header's descr. */
char oph_npy_kind(oph_dtype dtype);

static inline bool oph_npy_is_untyped(oph_dtype dtype)
{
    return dtype.bits <= 8 && oph_npy_kind(dtype) == 'V';
}

/* Whether a dense tensor's first index moves fastest, where that makes a difference. */
static inline bool oph_is_column_major(const oph_tensor *tensor)
{
    int32_t last = tensor->ndim - 1;
    while (last >= 0 && tensor->shape[last] == 1)
        last--;
    return tensor->strides && last >= 0 && oph_size(tensor) && tensor->strides[last] != 1;
}

#define OPH_NPY_NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')

#endif

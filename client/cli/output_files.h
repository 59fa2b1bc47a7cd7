/* The files that `run` writes. None is replaced until all are written. */
#ifndef OPH_CLI_OUTPUT_FILES_H
#define OPH_CLI_OUTPUT_FILES_H

#include "call.h"

#define OPH_DROPPED "/dev/null"
#define OPH_ITEM_MARK "{}"

/* All zero, apart from `arguments`, is empty. */
struct oph_output_files {
    const struct oph_arguments *arguments;
    /* First one for each -o, and then one for each item of a list. */
    struct oph_output_file {
        struct oph_npy_writer writer;
        const oph_tensor *tensor; /* NULL when there is nothing to write */
    } * files;
    size_t count;
    struct oph_strings item_paths;
};

/* Refuses paths that cannot be written. Comes before the connection, whose fds must not be mistaken
 * for the user's /dev/fd/N. */
OPH_MUST_CHECK oph_status oph_output_files_init(struct oph_output_files *files, oph_error *err);
void oph_output_files_fini(struct oph_output_files *files);

/* Says what the nth -o is to get: a tensor or a list, borrowed, or NULL. */
OPH_MUST_CHECK oph_status oph_output_files_assign(struct oph_output_files *files, size_t nth,
                                                  const oph_tensor *tensor, oph_error *err);
OPH_MUST_CHECK oph_status oph_output_files_write(struct oph_output_files *files, oph_error *err);

#endif

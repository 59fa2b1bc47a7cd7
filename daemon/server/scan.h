/* One look at the watched folders. It runs off the loop, since a file system may stall. */
#ifndef OPH_SCAN_H
#define OPH_SCAN_H

#include "catalogue.h"

struct oph_scanned_file {
    uint64_t files_serial;
    struct oph_stamped_file known;
    bool changed;
};

struct oph_scan {
    /* Copied from the catalogue, which the loop goes on changing. */
    struct oph_scanned_file *files;
    size_t n_files;

    /* Found. */
    struct oph_strings *plugins;     /* the paths under each root */
    struct oph_strings kernel_files; /* those of them that are no folders */
    struct oph_strings folders;      /* to watch: sorted, and each once */
    int64_t *folder_stamps;
};

struct oph_scan *oph_scan_new(void);
/* Any thread. */
void oph_scan_run(struct oph_scan *scan);
void oph_scan_free(struct oph_scan *scan);

#endif

/* The table of one path. */
#include "loops.h"

const struct oph_path OPH_PATH = {.floats = &OPH_OWN(floats),
                                  .doubles = &OPH_OWN(doubles),
                                  .widen = OPH_OWN(widen),
                                  .narrow = OPH_OWN(narrow),
                                  .top_k = OPH_OWN(top_k),
                                  .nms = OPH_OWN(nms),
                                  .resize = OPH_OWN(resize)};

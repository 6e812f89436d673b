#include "import/importer.h"
#include "tools.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_importer(rt_folded_importer.name, data, size);
}

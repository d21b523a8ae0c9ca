// Runs a function of the program's on a core that is waiting for Python's answer to a call.
#include <string.h>

#include <utility>

#include "context.h"

namespace npusim {

constexpr size_t kCallbackWords = 16;

// That core's stack may have been moved away, so the function runs on this one, with chains of its own frames.
NPUSIM_EXPORT void npusim_call_back(Context* context, void (*function)(const uint64_t*), const uint64_t* given)
{
    uint64_t words[kCallbackWords];
    memcpy(words, given, sizeof(words));
    sigjmp_buf exit;
    memcpy(exit, context->exit, sizeof(exit));
    const char* const base = context->base;
    const char* const name = context->exchange.name;
    const Watch watch = context->watch;
    context->base = static_cast<const char*>(__builtin_frame_address(0));
    context->watch = {};
    Log* const log = std::exchange(context->log, nullptr);
    context->inCallback = true;
    Enter(*context);
    const int ending = sigsetjmp(context->exit, 0);
    if (ending == 0) {
        function(words);
        Tell(*context, "ascendc.events.breathe");
    } else {
        ReportIfCrashed(*context, ending);
    }
    memcpy(context->exit, exit, sizeof(exit));
    context->base = base;
    context->exchange.name = name;
    context->watch = watch;
    context->log = log;
    context->inCallback = false;
    context->native = false;
}

} // namespace npusim

// Runs a kernel, and gets out of it when it crashes.
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include <memory>

#include "context.h"

namespace npusim {

thread_local Context* current __attribute__((tls_model("initial-exec"))) = nullptr;

namespace {

constexpr int kSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
constexpr size_t kSignalStackBytes = 1 << 16;

struct sigaction earlier[NSIG];
thread_local int crashSignal;
thread_local uint64_t crashAddress;

// A division by zero has been reported already, and only x86 traps on it. A quotient of 0 gives the results of Arm's.
bool SkippedDivision([[maybe_unused]] mcontext_t& registers, [[maybe_unused]] uint64_t quotient)
{
#if defined(__x86_64__)
    const auto* code = reinterpret_cast<const uint8_t*>(registers.gregs[REG_RIP]);
    while (*code == 0x66 || *code >> 4 == 4) { // prefixes
        ++code;
    }
    const int mode = code[1] >> 6, indexed = mode != 3 && (code[1] & 7) == 4, base = code[1 + indexed] & 7;
    const int displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
    registers.gregs[REG_RIP] = reinterpret_cast<greg_t>(code + 2 + indexed + displacement);
    registers.gregs[REG_RDX] = registers.gregs[REG_RAX] ^ static_cast<greg_t>(quotient);
    registers.gregs[REG_RAX] = static_cast<greg_t>(quotient);
    return true;
#else
    return false;
#endif
}

void OnSignal(int number, siginfo_t* info, void* interrupted)
{
    mcontext_t& registers = static_cast<ucontext_t*>(interrupted)->uc_mcontext;
#if defined(__x86_64__)
    const auto counter = static_cast<uint64_t>(registers.gregs[REG_RIP]);
    const auto stack = static_cast<uint64_t>(registers.gregs[REG_RSP]);
    const auto frame = static_cast<uint64_t>(registers.gregs[REG_RBP]);
#else
    const uint64_t counter = registers.pc, stack = registers.sp, frame = registers.regs[29];
#endif
    if (IsProgramThread()) {
        ProgramCrashed(number, reinterpret_cast<uint64_t>(info->si_addr), counter);
    }
    Context* context = current;
    if (context == nullptr || !context->native || !context->guarded) {
        sigaction(number, &earlier[number], nullptr);
        raise(number);
        return;
    }
    if (number == SIGFPE && info->si_code == FPE_INTDIV && SkippedDivision(registers, context->quotient)) {
        return;
    }
    Chain& chain = context->exchange.chain;
    Trace(*context, chain, frame >= stack ? reinterpret_cast<const void*>(frame) : context->base);
    chain.depth += chain.depth < kMostFrames ? 1 : 0;
    memmove(chain.addresses + 1, chain.addresses, (chain.depth - 1) * sizeof(uint64_t));
    chain.addresses[0] = counter + 1; // as a return address would be
#if defined(__x86_64__)
    if (reinterpret_cast<uint64_t>(info->si_addr) == counter && number == SIGSEGV) { // a call has gone nowhere
        chain.addresses[0] = *reinterpret_cast<const uint64_t*>(stack);
    }
#endif
    crashSignal = number;
    crashAddress = reinterpret_cast<uint64_t>(info->si_addr);
    siglongjmp(context->exit, kCrashed);
}

// Others, such as Python's faulthandler, may have taken the signals since the last time.
void CatchSignals()
{
    stack_t stack{};
    if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE) != 0) {
        stack = {new char[kSignalStackBytes], 0, kSignalStackBytes}; // the thread keeps it for good
        sigaltstack(&stack, nullptr);
    }
    struct sigaction action{};
    action.sa_sigaction = OnSignal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (const int number : kSignals) {
        struct sigaction found{};
        if (sigaction(number, &action, &found) == 0 && found.sa_sigaction != OnSignal) {
            earlier[number] = found;
        }
    }
}

// Greenlets move a waiting core's stack away, so its context lies on the heap.
template <class Body>
__attribute__((noinline)) void Guard(Server server, uint32_t core, Image* image, Body body)
{
    const auto context = std::make_unique<Context>();
    context->server = server;
    context->core = core;
    context->image = image;
    context->variables = image != nullptr ? image->initial : "";
    context->base = static_cast<const char*>(__builtin_frame_address(0));
    context->guarded = true;
    Enter(*context);
    const int ending = sigsetjmp(context->exit, 0);
    if (ending == kReturned) {
        body();
        if (context->turns.unreported != 0) {
            ReportTurns(*context);
        }
        Tell(*context, "ascendc.events.ended");
    } else {
        ReportIfCrashed(*context, ending);
    }
    if (current->log != nullptr) {
        Rerun(*current, ending);
    }
    if (image != nullptr && image->owner == context.get()) {
        image->owner = nullptr;
    }
    current = nullptr;
}

} // namespace

Context& Current()
{
    if (current == nullptr) { // a thread of the host program
        thread_local const auto own = std::make_unique<Context>();
        pthread_attr_t attributes;
        void* stack = nullptr;
        size_t size = 0;
        pthread_getattr_np(pthread_self(), &attributes);
        pthread_attr_getstack(&attributes, &stack, &size);
        pthread_attr_destroy(&attributes);
        own->base = static_cast<const char*>(stack) + size;
        own->server = Forward;
        current = own.get();
    }
    return *current;
}

void ReportIfCrashed(Context& context, int ending)
{
    if (ending == kCrashed) {
        context.exchange.count = 0;
        npusim_put(Kind::kSigned, "int64", static_cast<uint64_t>(crashSignal), 0);
        npusim_put(Kind::kUnsigned, "uint64", crashAddress, 0);
        Ask(context, "ascendc.events.crashed", 0);
    }
}

void Enter(Context& context)
{
    current = &context;
    context.native = true;
    Image* image = context.image;
    if (image != nullptr && image->owner != &context) {
        if (image->owner != nullptr) {
            image->owner->variables.assign(image->variables, image->end);
        }
        memcpy(image->variables, context.variables.data(), context.variables.size());
        image->owner = &context;
    }
}

void Trace(const Context& context, Chain& chain, const void* frame)
{
    chain.depth = 0;
    const auto* link = static_cast<const uint64_t*>(frame);
    while (chain.depth < kMostFrames && reinterpret_cast<const char*>(link + 2) <= context.base) {
        chain.addresses[chain.depth++] = link[1];
        const auto* caller = reinterpret_cast<const uint64_t*>(link[0]);
        if (caller <= link) {
            break;
        }
        link = caller;
    }
}

NPUSIM_EXPORT Image* npusim_image(char* start, char* variables, char* end)
{
    return new Image{start, variables, end, std::string(variables, end), nullptr};
}

NPUSIM_EXPORT void npusim_catch_signals() { CatchSignals(); }

NPUSIM_EXPORT size_t npusim_argument_alignment() { return kArgumentAlignment; }

NPUSIM_EXPORT void npusim_run_core(Server server, uint32_t core, Image* image, void (*start)(char*),
                                   const char* arguments, size_t size)
{
    Guard(server, core, image, [=] {
        auto* own = static_cast<char*>(__builtin_alloca_with_align(size + 1, 8 * kArgumentAlignment));
        memcpy(own, arguments, size);
        start(own);
    });
}

} // namespace npusim

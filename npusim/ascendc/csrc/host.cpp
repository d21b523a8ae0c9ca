// Runs a host program on a thread of its own. Python never runs on the program's threads: it
// reads their calls from a pipe, and stops one by never answering. So however the program ends, Python goes on.
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "context.h"

namespace npusim {
namespace {

constexpr char kThreadName[] = "npusim program"; // the threads that it starts inherit the name
constexpr size_t kProgramStackBytes = 64 << 20;

using Initialiser = void (*)(int, char**, char**);

struct Program {
    int (*main)(int, char**, char**);
    Initialiser *initialisers, *finalisers, *end; // the second list follows the first
    int count;
    char** arguments;
    pid_t process;
    int calls; // the end of the pipe that is written
} program;

struct Request {
    Exchange* exchange;
    sem_t* answered;
};

// Kept from the C library, which would run them as Python ends, even those of a program that has been stopped.
struct Destructor {
    void (*run)(void*);
    void* object;
};
std::vector<Destructor> destructors;
std::mutex destructorsLock;
std::atomic<pid_t> crashed; // the first thread to
const char *lastWords, *lastFile, *lastText;

void Finalise()
{
    std::unique_lock<std::mutex> lock(destructorsLock);
    while (!destructors.empty()) {
        const Destructor last = destructors.back();
        destructors.pop_back();
        lock.unlock();
        last.run(last.object);
        lock.lock();
    }
    lock.unlock();
    while (program.end != program.finalisers) {
        (*--program.end)(0, nullptr, nullptr);
    }
}

// Ends the program. Its first thread ends too, if that is the caller; any other waits for good.
[[noreturn]] void Exit(int status)
{
    if (getpid() != program.process) {
        _exit(status);
    }
    Tell(Current(), "host.endings.exited", status);
    if (Current().guarded) {
        siglongjmp(Current().exit, 1);
    }
    for (;;) {
        pause();
    }
}

void* RunProgram(void*)
{
    prctl(PR_SET_NAME, kThreadName);
    char signalStack[1 << 16];
    stack_t stack{signalStack, 0, sizeof(signalStack)};
    sigaltstack(&stack, nullptr);
    npusim_catch_signals();
    Current().guarded = true;
    if (sigsetjmp(Current().exit, 0) == 0) {
        std::for_each(program.initialisers, program.finalisers,
                      [](Initialiser run) { run(program.count, program.arguments, environ); });
        const int status = program.main(program.count, program.arguments, environ);
        Finalise();
        Exit(status);
    }
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, nullptr);
    return nullptr;
}

// malloc aborts on a broken heap with its lock held, so Python may hang as soon as it hears of the crash.
void EndIfStuck(sem_t& answered)
{
    constexpr clock_t kIdle = CLOCKS_PER_SEC / 500;
    for (clock_t before = -kIdle; clock() - before >= kIdle;) {
        before = clock();
        const timespec until{time(nullptr) + 3, 0};
        if (sem_timedwait(&answered, &until) == 0) {
            return;
        }
    }
    if (lastWords != nullptr) {
        const int file = lastFile != nullptr ? open(lastFile, O_WRONLY | O_CREAT | O_TRUNC, 0666) : -1;
        const bool told = write(STDERR_FILENO, lastWords, strlen(lastWords)) > 0;
        _exit(told && (file < 0 || write(file, lastText, strlen(lastText)) > 0) ? 1 : 2);
    }
}

void Post(Exchange* exchange, sem_t& answered)
{
    sem_init(&answered, 0, 0);
    const Request request{exchange, &answered};
    while (write(program.calls, &request, sizeof(request)) < 0 && errno == EINTR) {
    }
}

} // namespace

int Forward(Exchange* exchange)
{
    if (getpid() != program.process) {
        fputs("npusim: a process that the program has forked cannot use the device\n", stderr);
        _exit(EXIT_FAILURE);
    }
    sem_t answered;
    Post(exchange, answered);
    while (sem_wait(&answered) != 0) {
    }
    return 1;
}

bool IsProgramThread()
{
    char name[16] = {};
    prctl(PR_GET_NAME, name);
    return strcmp(name, kThreadName) == 0 && getpid() == program.process;
}

// The heap may be locked or broken. The C library keeps no frame pointers, so the unwinder finds the chain.
void ProgramCrashed(int number, uint64_t address, uint64_t counter)
{
    static Exchange exchange;
    pid_t first = 0;
    if (crashed.compare_exchange_strong(first, gettid())) {
        exchange = {};
        exchange.name = "host.endings.crashed";
        exchange.values[exchange.count++] = {static_cast<uint64_t>(Kind::kSigned), "int64", (uint64_t)number, 0};
        exchange.values[exchange.count++] = {static_cast<uint64_t>(Kind::kUnsigned), "uint64", address, 0};
        fflush_unlocked(stdout);
        exchange.chain.depth = backtrace(reinterpret_cast<void**>(exchange.chain.addresses), kMostFrames);
        std::replace(exchange.chain.addresses, exchange.chain.addresses + kMostFrames, counter, counter + 1);
    }
    if (crashed == gettid()) { // perhaps for the second time, if the unwinder has met a broken stack
        static sem_t answered;
        Post(&exchange, answered);
        EndIfStuck(answered);
    }
    for (;;) {
        pause();
    }
}

// Returns the end of the pipe from which Python reads each Request.
NPUSIM_EXPORT int npusim_start_program(int (*main)(int, char**, char**), Initialiser* initialisers,
                                       Initialiser* finalisers, Initialiser* end, int count, char** arguments)
{
    static int ends[2];
    if (program.process != getpid() && pipe2(ends, O_CLOEXEC) != 0) {
        return -1;
    }
    destructors.clear();
    crashed = 0;
    program = {main, initialisers, finalisers, end, count, arguments, getpid(), ends[1]};
    void* frame = nullptr;
    backtrace(&frame, 1); // loads the unwinder, which a signal handler could not
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kProgramStackBytes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    const int error = pthread_create(&thread, &attributes, RunProgram, nullptr);
    pthread_attr_destroy(&attributes);
    return error == 0 ? ends[0] : -1;
}

// What to print, and to write into a file, if a crash leaves Python stuck. The process then ends. Nulls withdraw them.
NPUSIM_EXPORT void npusim_last_words(const char* words, const char* file, const char* text)
{
    lastWords = words;
    lastFile = file;
    lastText = text;
}

NPUSIM_EXPORT void npusim_resume_program(sem_t* answered) { sem_post(answered); }

// A byte of each page goes through a pipe, which fails where touching it would crash.
NPUSIM_EXPORT int npusim_is_accessible(uint64_t start, size_t size, int forWriting)
{
    constexpr uint64_t kPage = 4096;
    constexpr int kMostPages = 1024;
    int ends[2];
    if (start + size < start || pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) {
        return 0;
    }
    bool fine = true;
    for (uint64_t at = start; fine && at < start + size;) {
        iovec bytes[kMostPages];
        char unused[kMostPages];
        int count = 0;
        for (; count < kMostPages && at < start + size; at = (at / kPage + 1) * kPage) {
            bytes[count++] = {reinterpret_cast<void*>(at), 1};
        }
        fine = writev(ends[1], bytes, count) == count &&
               (forWriting != 0 ? readv(ends[0], bytes, count) : read(ends[0], unused, count)) == count;
    }
    close(ends[0]);
    close(ends[1]);
    return fine;
}

// The linker sends the program's calls of exit and its kin here.
NPUSIM_EXPORT int __wrap___cxa_atexit(void (*run)(void*), void* object, void*)
{
    const std::lock_guard<std::mutex> lock(destructorsLock);
    destructors.push_back({run, object});
    return 0;
}

NPUSIM_EXPORT void __wrap_exit(int status)
{
    Finalise();
    fflush(nullptr);
    Exit(status);
}
NPUSIM_EXPORT void __wrap_quick_exit(int status) { Exit(status); }
NPUSIM_EXPORT void __wrap__exit(int status) { Exit(status); }
NPUSIM_EXPORT void __wrap__Exit(int status) { Exit(status); }

} // namespace npusim

#define _GNU_SOURCE // for pipe2
#include "base/process_system.h"

#include <errno.h>
#include <math.h>

#include "base/text.h"

static int milliseconds_until(double deadline) {
    return (int)ceil(1e3 * fmin(fmax(deadline - os_seconds(), 0), 1e6));
}

#ifdef _WIN32
#include <io.h>
#include <windows.h>

#define COMMAND_LINE_BYTES 32768
#define PIPE_BYTES (1 << 20)
#define LEAST_EXCEPTION 0xc0000000

const char *system_self_command(const char *command[SELF_MAX_WORDS], size_t *count) {
    static char path[OS_PATH_BYTES];
    os_program_path(path);
    return command[(*count)++] = path;
}

// As the C runtime splits it: backslashes are doubled only before a quote. cmd.exe takes no option in quotes,
// and would take a slash in its own name for one.
static bool join(const char *const command[], char line[COMMAND_LINE_BYTES]) {
    bool fits = true;
    for (const char *const *word = command; *word; word++) {
        const char *quote = !**word || strpbrk(*word, " \t\n\v\"") ? "\"" : "";
        fits &= text_append(line, COMMAND_LINE_BYTES, "%s%s", word == command ? "" : " ", quote);
        for (const char *letter = *word; *letter; letter++) {
            const char after_backslashes = letter[strspn(letter, "\\")];
            const bool is_escaped = *quote && (after_backslashes == '"' || !after_backslashes);
            fits &= text_append(line, COMMAND_LINE_BYTES, "%s%c", is_escaped ? "\\" : "",
                                word == command && *letter == '/' ? '\\' : *letter);
        }
        fits &= text_append(line, COMMAND_LINE_BYTES, "%s", quote);
    }
    return fits;
}

// Returns the child's end. An anonymous pipe would go only one way.
static HANDLE open_channel(struct process *process) {
    static unsigned count;
    char name[64];
    TEXT_FORMAT(name, "\\\\.\\pipe\\scoria-%lu-%u", GetCurrentProcessId(), count++);
    process->channel =
        (channel)CreateNamedPipeA(name, PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE,
                                  PIPE_REJECT_REMOTE_CLIENTS, 1, PIPE_BYTES, PIPE_BYTES, 0, NULL);
    return CreateFileA(name, GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING, 0, NULL);
}

static HANDLE inheritable(HANDLE handle) {
    HANDLE copy = NULL;
    if (handle != INVALID_HANDLE_VALUE) {
        DuplicateHandle(GetCurrentProcess(), handle, GetCurrentProcess(), &copy, 0, TRUE,
                        DUPLICATE_SAME_ACCESS);
    }
    return copy;
}

// Windows kills its members when this program ends. What they start themselves is left alone.
static HANDLE job_of_children(void) {
    static HANDLE job;
    if (!job) {
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                           JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                           JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK};
        job = CreateJobObjectA(NULL, NULL);
        SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    }
    return job;
}

// The console sends Ctrl+C to the child as well, whose business it is.
static BOOL WINAPI leave_to_child(DWORD event) {
    return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
}

bool system_start(struct process *process, const char *file, const char *const command[],
                  enum streams streams, struct error *error) {
    char line[COMMAND_LINE_BYTES] = "", output_path[OS_PATH_BYTES];
    *process = (struct process){0};
    if (!join(command, line)) {
        return error_set(error, "the command is longer than Windows allows");
    }
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE), output = GetStdHandle(STD_OUTPUT_HANDLE),
           errors = GetStdHandle(STD_ERROR_HANDLE);
    if (streams == STREAMS_KEPT) {
        process->output = os_temporary_file(output_path) ? fopen(output_path, "w+bD") : NULL;
        if (!process->output) {
            return error_set(error, "cannot make a temporary file");
        }
        errors = (HANDLE)_get_osfhandle(fileno(process->output));
    }
    if (streams == STREAMS_SHARED) {
        SetConsoleCtrlHandler(leave_to_child, TRUE);
    } else {
        SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX); // a child's crash opens no window
        input = open_channel(process);
        output = errors;
    }
    STARTUPINFOA startup = {sizeof startup, .dwFlags = STARTF_USESTDHANDLES, .hStdInput = inheritable(input),
                            .hStdOutput = inheritable(output), .hStdError = inheritable(errors)};
    PROCESS_INFORMATION started;
    if (CreateProcessA(file, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &started)) {
        AssignProcessToJobObject(job_of_children(), started.hProcess);
        CloseHandle(started.hThread);
        process->handle = (intptr_t)started.hProcess;
    } else {
        error_set(error, "Windows error %lu", GetLastError());
        process_hang_up(process);
    }
    const HANDLE childs[] = {startup.hStdInput, startup.hStdOutput, startup.hStdError,
                             streams == STREAMS_SHARED ? NULL : input};
    for (size_t i = 0; i < COUNT_OF(childs); i++) {
        CloseHandle(childs[i]);
    }
    if (!process->handle && process->output) {
        (void)fclose(process->output);
    }
    return process->handle;
}

void process_become(const char *const command[], struct error *error) {
    struct process process;
    int status = 0;
    if (process_start_in_foreground(&process, command, error)) {
        while (!process_wait(&process, INFINITY, &status)) {
        }
        exit(status);
    }
}

// Windows cannot wait for several blocking pipes at once.
void process_await(struct process *const processes[], size_t count, double deadline, bool has_news[]) {
    for (bool any = false;; Sleep(1)) {
        for (size_t i = 0; i < count; i++) {
            DWORD bytes = 0;
            has_news[i] =
                processes[i] &&
                (!PeekNamedPipe((HANDLE)processes[i]->channel, NULL, 0, NULL, &bytes, NULL) || bytes);
            any |= has_news[i];
        }
        if (any || os_seconds() >= deadline) {
            return;
        }
    }
}

bool system_wait(const struct process *process, double seconds, int *status, struct error *ending) {
    DWORD code = 0;
    if (WaitForSingleObject((HANDLE)process->handle, milliseconds_until(os_seconds() + seconds)) ||
        !GetExitCodeProcess((HANDLE)process->handle, &code)) {
        return false;
    }
    *status = (int)code;
    error_set(ending, code >= LEAST_EXCEPTION ? "Exception %#lx" : "The process ended with status %lu", code);
    return true;
}

void system_kill(const struct process *process) {
    TerminateProcess((HANDLE)process->handle, EXIT_FAILURE);
    WaitForSingleObject((HANDLE)process->handle, INFINITE);
}

void system_release(const struct process *process) {
    CloseHandle((HANDLE)process->handle);
}

void process_hang_up(struct process *process) {
    if (process->channel) {
        CloseHandle((HANDLE)process->channel);
    }
    process->channel = 0;
}

channel channel_to_parent(void) {
    return (channel)GetStdHandle(STD_INPUT_HANDLE);
}

static size_t send_some(channel to, const void *data, size_t bytes) {
    DWORD sent = 0;
    return WriteFile((HANDLE)to, data, (DWORD)min_u64(bytes, PIPE_BYTES), &sent, NULL) ? sent : 0;
}

static size_t receive_some(channel from, void *data, size_t bytes) {
    DWORD received = 0;
    return ReadFile((HANDLE)from, data, (DWORD)min_u64(bytes, PIPE_BYTES), &received, NULL) ? received : 0;
}
#else
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define WAIT_STEP_MILLISECONDS 5

// Where a dynamic loader was run by name, with this program as an argument, its own options are repeated.
const char *system_self_command(const char *command[SELF_MAX_WORDS], size_t *count) {
    static char words[4 * OS_PATH_BYTES];
    const char *program = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    FILE *file = getauxval(AT_BASE) ? NULL : fopen("/proc/self/cmdline", "re");
    if (file) {
        (void)!fread(words, 1, sizeof words - 2, file);
        (void)fclose(file);
    }
    for (const char *word = words; *word && strcmp(word, program) != 0 && *count < SELF_MAX_WORDS / 2;
         word += strlen(word) + 1) {
        command[(*count)++] = word;
    }
    command[(*count)++] = program;
    return "/proc/self/exe";
}

static volatile sig_atomic_t foreground_child;

// A terminal sends its signals to the child as well.
static void pass_on(int number, siginfo_t *origin, void *context) {
    (void)context;
    if (origin->si_code <= 0) {
        kill(foreground_child, number);
    }
}

static void pass_signals_to(pid_t child) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    foreground_child = child;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        sigaction(numbers[i],
                  &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
    }
}

// Between fork and exec. `failures` takes errno if that fails.
static _Noreturn void enter(const char *file, const char *const command[], int input, int output,
                            int failures) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (input >= 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        dup2(input, STDIN_FILENO);
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
    }
    execvp(file, (char *const *)command);
    (void)!write(failures, &errno, sizeof errno);
    _exit(EXIT_FAILURE);
}

// Returns an errno value.
static int spawn(struct process *process, const char *file, const char *const command[], int input) {
    int failures[2];
    if (pipe2(failures, O_CLOEXEC) != 0) {
        return errno;
    }
    (void)signal(SIGCHLD, SIG_DFL); // if it were ignored, the child would leave no status
    const int output = process->output ? fileno(process->output) : STDERR_FILENO;
    const pid_t child = fork();
    int cause = child < 0 ? errno : 0;
    if (child == 0) {
        enter(file, command, input, output, failures[1]);
    }
    close(failures[1]);
    if (child > 0 && read(failures[0], &cause, sizeof cause) > 0) {
        waitpid(child, NULL, 0);
    }
    close(failures[0]);
    process->handle = cause ? 0 : child;
    return cause;
}

bool system_start(struct process *process, const char *file, const char *const command[],
                  enum streams streams, struct error *error) {
    int ends[2] = {-1, -1};
    *process = (struct process){.output = streams == STREAMS_KEPT ? tmpfile() : NULL};
    const bool has_streams =
        (process->output || streams != STREAMS_KEPT) &&
        (streams == STREAMS_SHARED || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    const int cause = has_streams ? spawn(process, file, command, ends[1]) : errno;
    process->channel = ends[0];
    if (ends[1] >= 0) {
        close(ends[1]);
    }
    if (!process->handle) {
        process_hang_up(process);
        if (process->output) {
            (void)fclose(process->output);
        }
        return error_set(error, "%s", strerror(cause));
    }
    if (streams == STREAMS_SHARED) {
        pass_signals_to((pid_t)process->handle);
    }
    return true;
}

void process_become(const char *const command[], struct error *error) {
    execvp(command[0], (char *const *)command);
    error_set(error, "%s", strerror(errno));
}

void process_await(struct process *const processes[], size_t count, double deadline, bool has_news[]) {
    struct pollfd channels[PROCESS_MAX_AWAITED];
    for (size_t i = 0; i < count; i++) {
        channels[i] = (struct pollfd){processes[i] ? (int)processes[i]->channel : -1, POLLIN};
    }
    while (poll(channels, count, milliseconds_until(deadline)) <= 0 && os_seconds() < deadline) {
    }
    for (size_t i = 0; i < count; i++) {
        has_news[i] = channels[i].revents != 0;
    }
}

bool system_wait(const struct process *process, double seconds, int *status, struct error *ending) {
    const double deadline = os_seconds() + seconds;
    const int options = WEXITED | WNOWAIT | (isinf(seconds) ? 0 : WNOHANG);
    siginfo_t found = {0};
    while (waitid(P_PID, (id_t)process->handle, &found, options) == 0 && !found.si_pid &&
           os_seconds() < deadline) {
        poll(NULL, 0, WAIT_STEP_MILLISECONDS);
    }
    if (found.si_code == CLD_EXITED) {
        *status = found.si_status;
        error_set(ending, "The process ended with status %d", found.si_status);
    } else if (found.si_pid) {
        *status = 128 + found.si_status;
        error_set(ending, "%s", strsignal(found.si_status));
    }
    return found.si_pid != 0;
}

void system_kill(const struct process *process) {
    kill((pid_t)process->handle, SIGKILL);
}

void system_release(const struct process *process) {
    waitpid((pid_t)process->handle, NULL, 0);
}

void process_hang_up(struct process *process) {
    if (process->channel >= 0) {
        close((int)process->channel);
    }
    process->channel = -1;
}

channel channel_to_parent(void) {
    return STDIN_FILENO;
}

static size_t send_some(channel to, const void *data, size_t bytes) {
    const ssize_t sent = send((int)to, data, bytes, MSG_NOSIGNAL);
    return sent > 0 ? (size_t)sent : 0;
}

static size_t receive_some(channel from, void *data, size_t bytes) {
    const ssize_t received = recv((int)from, data, bytes, 0);
    return received > 0 ? (size_t)received : 0;
}
#endif

bool channel_send(channel to, const void *data, size_t bytes) {
    size_t sent = 1;
    for (size_t done = 0; done < bytes && sent; done += sent) {
        sent = send_some(to, (const char *)data + done, bytes - done);
    }
    return sent > 0;
}

bool channel_receive(channel from, void *data, size_t bytes) {
    size_t received = 1;
    for (size_t done = 0; done < bytes && received; done += received) {
        received = receive_some(from, (char *)data + done, bytes - done);
    }
    return received > 0;
}

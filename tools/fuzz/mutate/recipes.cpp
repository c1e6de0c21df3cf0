#include "tools/fuzz/mutate/vocabulary.h"

namespace cordon::fuzz {
namespace {

constexpr std::string_view kRecipes[]{
    R"(file1 = open("$file", O_RDWR|O_CREAT, 0644))",
    R"(file1 = open("$file", O_RDONLY|O_NONBLOCK))",
    R"(file1 = open("$directory", O_RDWR|O_TMPFILE, 0644))",
    R"(dirfd1 = open("$directory", O_RDONLY|O_DIRECTORY))",
    R"(fd1 = open("$special", O_RDONLY)
       read(fd1, buffer(4096), auto))",
    R"(fd1 = open("$special", O_RDWR)
       write(fd1, "1\n", auto))",
    R"(dirfd1 = open("$special", O_RDONLY|O_DIRECTORY)
       getdents64(dirfd1, buffer(4096), auto))",
    R"(pipe1 = open("/rw/fifo", O_RDWR))",
    R"(tty1 = open("/dev/tty", O_RDWR))",
    R"(tty1 = open("/dev/ptmx", O_RDWR)
       ioctl(tty1, TIOCSPTLCK, i32[0])
       tty2 = ioctl(tty1, TIOCGPTPEER, O_RDWR))",
    R"(address1 = mmap(NULL, 16384, PROT_READ|PROT_WRITE, MAP_PRIVATE|MAP_ANONYMOUS, -1, 0))",
    R"(address1 = mmap(NULL, 16384, PROT_READ|PROT_WRITE, MAP_SHARED|MAP_ANONYMOUS, -1, 0))",
    R"(file1 = open("$file", O_RDWR|O_CREAT, 0644)
       address1 = mmap(NULL, 8192, PROT_READ|PROT_WRITE, MAP_SHARED, file1, 0))",
    R"(pid1 = fork())",
    R"(pid1 = clone(CLONE_VM|CLONE_FS|CLONE_FILES|CLONE_SIGHAND|CLONE_THREAD, SCRATCH+65536))",
    R"(pid1 = getpid())",
    R"(address1 = mmap(NULL, 4096, PROT_READ|PROT_WRITE, MAP_SHARED|MAP_ANONYMOUS, -1, 0)
       pid2 = fork()
       pid2: futex(address1, FUTEX_WAIT, 0, NULL))",
    R"(pid1 = fork()
       pid1: exit(1)
       wait4(pid1, buffer(4), WNOHANG, NULL))",
    R"(socketpair(AF_UNIX, SOCK_STREAM, 0, local[>local1, >local2])
       sendmsg(local1, MessageHeader{iovecs=[Iovec{base="a"}], control=[Rights{fds=local[local2]}]}, 0))",
    R"(udp1 = socket(AF_INET, SOCK_DGRAM, 0)
       setsockopt(udp1, SOL_IP, IP_RECVERR, i32[1], auto)
       sendto(udp1, "a", auto, 0, Address4{port=80, address=INADDR_LOOPBACK}, auto)
       recvmsg(udp1, OutMessageHeader{control=buffer(256)}, MSG_ERRQUEUE))",
    R"(outside(ADD_GATEWAY, 0)
       tcp1 = socket(AF_INET, SOCK_STREAM, 0)
       connect(tcp1, Address4{port=8000, address=0x0a000001}, auto))",
    R"(outside(ADD_GATEWAY, 1)
       udp1 = socket(AF_INET, SOCK_DGRAM, 0)
       connect(udp1, Address4{port=8000, address=0x0a000001}, auto)
       write(udp1, "a", auto))",
    R"(pid1 = fork()
       ptrace(PTRACE_SEIZE, pid1, 0, PTRACE_O_TRACESYSGOOD|PTRACE_O_TRACEFORK|PTRACE_O_TRACECLONE|PTRACE_O_TRACEEXEC|PTRACE_O_TRACEEXIT)
       ptrace(PTRACE_INTERRUPT, pid1, 0, 0)
       wait4(pid1, buffer(4), 0, NULL))",
    R"(unshare(CLONE_NEWUSER|CLONE_NEWNS|CLONE_NEWPID|CLONE_NEWNET)
       file1 = open("/proc/self/uid_map", O_WRONLY)
       write(file1, "0 0 1\n", auto)
       pid1 = fork())",
    R"(mkdir("/tmp/m", 0777)
       mount("none", "/tmp/m", "tmpfs", 0, NULL)
       chdir("/tmp/m"))",
    R"(inotify1 = inotify_init1(EFD_NONBLOCK)
       watch1 = inotify_add_watch(inotify1, ".", 0xfff))",
    R"(fd1 = open("/proc/self/ns/mnt", O_RDONLY)
       fd2 = open("/proc/self/ns/user", O_RDONLY)
       unshare(CLONE_NEWNS|CLONE_NEWIPC|CLONE_NEWUTS)
       ioctl(fd1, 0xb701, 0)
       setns(fd1, 0))",
    R"(mkdir("/tmp/m", 0777)
       mount("/rw", "/tmp/m", NULL, MS_BIND|MS_REC, NULL)
       chdir("/tmp/m")
       pivot_root(".", ".")
       umount2(".", MNT_DETACH))",
    R"(seccomp(SECCOMP_SET_MODE_FILTER, 0, FilterProgram{instructions=[FilterInstruction{code=0x20}, FilterInstruction{code=0x04, operand=1}, FilterInstruction{code=6, operand=0x7fff0000}]}))",
    R"(pipe2(pipe[>pipe1, >pipe2], 0)
       pipe2(pipe[>pipe3, >pipe4], 0)
       write(pipe2, "abc", auto)
       tee(pipe1, pipe4, 2, 0)
       splice(pipe1, NULL, pipe4, NULL, 2, 0))",
    R"(inotify1 = inotify_init1(EFD_NONBLOCK)
       watch1 = inotify_add_watch(inotify1, "$directory", 0xfff)
       file1 = open("$file", O_RDWR|O_CREAT, 0644)
       read(inotify1, buffer(256), auto))",
    R"(ruleset1 = landlock_create_ruleset(LandlockRuleset{files=0xffff, ports=3, scopes=3}, auto, 0)
       dirfd1 = open(".", O_PATH)
       landlock_add_rule(ruleset1, LANDLOCK_RULE_PATH_BENEATH, LandlockPathRule{rights=0xffff, parent=dirfd1}, 0)
       landlock_restrict_self(ruleset1, 0))",
    R"(segment1 = shmget(1, 8192, IPC_CREAT|0600)
       address1 = shmat(segment1, NULL, 0))",
    R"(semaphores1 = semget(1, 4, IPC_CREAT|0600))",
    R"(queue1 = mq_open("q", O_RDWR|O_CREAT, 0600, QueueAttributes{capacity=2, message_size=8}))",
    R"(io_setup(4, io_context[>io_context1]))",
    R"(setresgid(1000, 1000, 0)
       setresuid(1000, 1000, 0))",
    R"(rt_sigaction(SIGUSR1, SignalAction{handler=HANDLER, flags=SA_RESTORER, restorer=RESTORER}, NULL, 8))",
    R"(rt_sigprocmask(SIG_BLOCK, SignalSet[0x7fffffffffffffff], NULL, 8))",
    R"(timer_create(CLOCK_MONOTONIC, SignalEvent{signal=SIGRTMAX}, timer[>timer1]))",
    R"(epoll1 = epoll_create1(0))",
    R"(signalfd1 = signalfd(-1, SignalSet[-1], 8))",
    R"(socketpair(AF_UNIX, SOCK_STREAM, 0, local[>local1, >local2]))",
    R"(socketpair(AF_UNIX, SOCK_DGRAM, 0, local[>local1, >local2]))",
    R"(local1 = socket(AF_UNIX, SOCK_SEQPACKET, 0)
       bind(local1, UnixAddress{name="s"}, auto)
       listen(local1, 1)
       local2 = socket(AF_UNIX, SOCK_SEQPACKET, 0)
       connect(local2, UnixAddress{name="s"}, auto))",
    R"(tcp1 = socket(AF_INET, SOCK_STREAM, 0))",
    R"(tcp1 = socket(AF_INET6, SOCK_STREAM, 0)
       bind(tcp1, Address6{port=8000}, auto)
       listen(tcp1, 1)
       tcp2 = socket(AF_INET, SOCK_STREAM, 0)
       connect(tcp2, Address4{port=8000, address=INADDR_LOOPBACK}, auto)
       tcp3 = accept(tcp1, NULL, NULL))",
    R"(udp1 = socket(AF_INET, SOCK_DGRAM, 0)
       bind(udp1, Address4{port=8000}, auto)
       connect(udp1, Address4{port=8000, address=INADDR_LOOPBACK}, auto))",
    R"(udp1 = socket(AF_INET6, SOCK_DGRAM, 0)
       bind(udp1, Address6{port=8001}, auto)
       connect(udp1, Address6{port=8001}, auto))",
    R"(inet1 = socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP))",
    R"(netlink1 = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE)
       write(netlink1, GetRoute{flags=NLM_F_REQUEST|NLM_F_DUMP}, auto)
       read(netlink1, buffer(4096), auto))",
    R"(netlink1 = socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG)
       write(netlink1, GetInetSockets{flags=NLM_F_REQUEST|NLM_F_DUMP, family=AF_INET, protocol=IPPROTO_TCP, states=-1}, auto))",
};

}  // namespace

std::span<const program::Program> recipes() {
  static const auto kParsed = [] {
    std::vector<program::Program> parsed;
    for (const std::string_view text : kRecipes) parsed.push_back(program::parse(text).take());
    return parsed;
  }();
  return kParsed;
}

}  // namespace cordon::fuzz

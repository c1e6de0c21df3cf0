// System V's IPC and POSIX's message queues, each in a namespace of the test's own.

#include <mqueue.h>
#include <sched.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#include "tests/syscalls/harness.h"
#include "tests/syscalls/namespaces.h"

namespace cordon::conformance {
namespace {

template <typename Status>
Status status_of_object(long call, long id) {
  Status status{};
  must(sys(call, id, IPC_STAT, &status));
  return status;
}

char* attach(long id, int flags = 0) {
  return reinterpret_cast<char*>(must(sys(SYS_shmat, id, nullptr, flags)));
}

TEST(IpcKey, FindsWhatItMade) {
  enter_namespaces(CLONE_NEWIPC);
  EXPECT_THAT(sys(SYS_shmget, 5, kPage, 0600), FailsWith(ENOENT));
  const long id = must(sys(SYS_shmget, 5, 100, IPC_CREAT | 0400));
  EXPECT_THAT(sys(SYS_shmget, 5, 0, 0), Returns(id));
  EXPECT_THAT(sys(SYS_shmget, 5, 101, 0), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_shmget, 5, 100, IPC_CREAT | IPC_EXCL), FailsWith(EEXIST));
  EXPECT_NE(must(sys(SYS_shmget, IPC_PRIVATE, 1, 0600)), id);
  drop_capabilities();
  EXPECT_THAT(sys(SYS_shmget, 5, 100, 0600), FailsWith(EACCES));
  EXPECT_THAT(sys(SYS_shmat, id, nullptr, 0), FailsWith(EACCES));
  EXPECT_EQ(fault_writing(attach(id, SHM_RDONLY)).si_signo, SIGSEGV);
}

TEST(SharedMemory, IsSharedCountedAndOutlivesItsRemoval) {
  enter_namespaces(CLONE_NEWIPC);
  const long id = must(sys(SYS_shmget, 5, 2 * kPage, IPC_CREAT | 0600));
  char* memory = attach(id);
  in_child([&] {
    attach(id)[kPage] = 'x';
    EXPECT_EQ(status_of_object<shmid_ds>(SYS_shmctl, id).shm_nattch, 2 + 1);
  });
  EXPECT_EQ(memory[kPage], 'x');
  EXPECT_NE(read_file("/proc/self/maps").find("/SYSV00000005 (deleted)"), std::string::npos);
  EXPECT_EQ(split(read_file("/proc/sysvipc/shm"), '\n').size(), 2);

  must(sys(SYS_shmctl, id, IPC_RMID, nullptr));
  EXPECT_THAT(sys(SYS_shmget, 5, 0, 0), FailsWith(ENOENT));
  const auto status = status_of_object<shmid_ds>(SYS_shmctl, id);
  EXPECT_EQ(status.shm_nattch, 1);
  EXPECT_EQ(status.shm_perm.mode, 0600 | SHM_DEST);
  EXPECT_EQ(status.shm_cpid, getpid());
  EXPECT_THAT(sys(SYS_shmdt, memory + kPage), FailsWith(EINVAL));
  EXPECT_THAT(sys(SYS_shmdt, memory), Returns(0));
  EXPECT_THAT(sys(SYS_shmat, id, nullptr, 0), FailsWith(EINVAL));
}

long operate(long id, std::vector<sembuf> operations) {
  return sys(SYS_semop, id, operations.data(), operations.size());
}

TEST(Semaphores, AreChangedTogetherOrNotAtAll) {
  enter_namespaces(CLONE_NEWIPC);
  const long id = must(sys(SYS_semget, IPC_PRIVATE, 2, 0600));
  EXPECT_THAT(operate(id, {{0, 1, 0}, {1, -1, IPC_NOWAIT}}), FailsWith(EAGAIN));
  EXPECT_THAT(sys(SYS_semctl, id, 0, GETVAL), Returns(0));
  EXPECT_THAT(operate(id, {{0, 32767, 0}, {0, 1, 0}}), FailsWith(ERANGE));
  EXPECT_THAT(operate(id, {{2, 1, 0}}), FailsWith(EFBIG));
  EXPECT_THAT(operate(id, {{0, 3, 0}, {0, -1, 0}, {1, 0, 0}}), Returns(0));
  EXPECT_THAT(sys(SYS_semctl, id, 0, GETVAL), Returns(2));
  EXPECT_THAT(sys(SYS_semctl, id, 0, GETPID), Returns(getpid()));
  const sembuf take{1, -1, 0};
  const timespec briefly = to_timespec(kMillisecond);
  EXPECT_THAT(sys(SYS_semtimedop, id, &take, 1, &briefly), FailsWith(EAGAIN));
}

TEST(Semaphores, AWaiterSeesAZeroThatLastsOnlyAMoment) {
  enter_namespaces(CLONE_NEWIPC);
  const long id = must(sys(SYS_semget, IPC_PRIVATE, 1, 0600));
  must(sys(SYS_semctl, id, 0, SETVAL, 1));
  const pid_t child = spawn([&] {
    EXPECT_THAT(operate(id, {{0, 0, 0}}), Returns(0));
    EXPECT_THAT(operate(id, {{0, -5, 0}}), FailsWith(EIDRM));
  });
  eventually([&] { return sys(SYS_semctl, id, 0, GETZCNT) == 1; });
  must(operate(id, {{0, -1, 0}}));
  must(operate(id, {{0, 1, 0}}));
  eventually([&] { return sys(SYS_semctl, id, 0, GETNCNT) == 1; });
  must(sys(SYS_semctl, id, 0, IPC_RMID));
  EXPECT_THAT(wait_for(child), ExitsWith(0));
}

TEST(Semaphores, AreGivenBackWhenTheProcessEndsAndNotItsThread) {
  enter_namespaces(CLONE_NEWIPC);
  const long id = must(sys(SYS_semget, IPC_PRIVATE, 1, 0600));
  must(sys(SYS_semctl, id, 0, SETVAL, 5));
  in_child([&] {
    Thread([&] { must(operate(id, {{0, -2, SEM_UNDO}})); }).join();
    in_child([] {});
    EXPECT_THAT(sys(SYS_semctl, id, 0, GETVAL), Returns(3));
  });
  EXPECT_THAT(sys(SYS_semctl, id, 0, GETVAL), Returns(5));
}

struct Message {
  long type;
  char text[8];
};

TEST(MessageQueue, SelectsByType) {
  enter_namespaces(CLONE_NEWIPC);
  const long id = must(sys(SYS_msgget, IPC_PRIVATE, 0600));
  for (const Message& message : {Message{3, "three"}, {1, "one"}, {2, "two"}, {4, "four"}}) {
    must(sys(SYS_msgsnd, id, &message, strlen(message.text), 0));
  }
  const auto receive = [&](long type, int flags = 0, size_t size = 7) {
    Message message{};
    const long result = sys(SYS_msgrcv, id, &message, size, type, flags | IPC_NOWAIT);
    return std::string(result < 0 ? strerrorname_np(static_cast<int>(-result)) : message.text);
  };
  EXPECT_EQ(status_of_object<msqid_ds>(SYS_msgctl, id).msg_qnum, 4);
  EXPECT_EQ(receive(5), "ENOMSG");
  EXPECT_EQ(receive(0, 0, 2), "E2BIG");
  EXPECT_EQ(receive(-3), "one");
  EXPECT_EQ(receive(3, MSG_EXCEPT), "two");
  EXPECT_EQ(receive(4), "four");
  EXPECT_EQ(receive(0, MSG_NOERROR, 2), "th");
}

TEST(MessageQueue, ASenderWaitsForRoom) {
  enter_namespaces(CLONE_NEWIPC);
  const long id = must(sys(SYS_msgget, IPC_PRIVATE, 0600));
  auto status = status_of_object<msqid_ds>(SYS_msgctl, id);
  status.msg_qbytes = 10;
  must(sys(SYS_msgctl, id, IPC_SET, &status));
  Message message{1, "1234567"};
  must(sys(SYS_msgsnd, id, &message, 8, 0));
  EXPECT_THAT(sys(SYS_msgsnd, id, &message, 8, IPC_NOWAIT), FailsWith(EAGAIN));
  const pid_t sender = spawn([&] { must(sys(SYS_msgsnd, id, &message, 7, 0)); });
  EXPECT_THAT(sys(SYS_msgrcv, id, &message, 8, 0, 0), Returns(8));
  EXPECT_THAT(sys(SYS_msgrcv, id, &message, 8, 0, 0), Returns(7));
  EXPECT_THAT(wait_for(sender), ExitsWith(0));
  keep_interrupting(SA_RESTART);
  EXPECT_THAT(sys(SYS_msgrcv, id, &message, 8, 0, 0), FailsWith(EINTR));
}

int open_queue() {
  enter_namespaces(CLONE_NEWIPC);
  const mq_attr limits{.mq_maxmsg = 3, .mq_msgsize = 4};
  return must(sys(SYS_mq_open, "queue", O_RDWR | O_CREAT | O_EXCL, 0600, &limits));
}

TEST(PosixQueue, GivesTheHighestPriorityFirst) {
  const int queue = open_queue();
  EXPECT_THAT(sys(SYS_mq_timedsend, queue, "12345", 5, 0, nullptr), FailsWith(EMSGSIZE));
  must(sys(SYS_mq_timedsend, queue, "a", 1, 1, nullptr));
  must(sys(SYS_mq_timedsend, queue, "b", 1, 9, nullptr));
  must(sys(SYS_mq_timedsend, queue, "c", 1, 1, nullptr));
  EXPECT_EQ(readiness(queue), POLLIN);
  const timespec past{};
  EXPECT_THAT(sys(SYS_mq_timedsend, queue, "d", 1, 0, &past), FailsWith(ETIMEDOUT));

  const mq_attr nonblocking{.mq_flags = O_NONBLOCK};
  mq_attr old{};
  must(sys(SYS_mq_getsetattr, queue, &nonblocking, &old));
  EXPECT_EQ(old.mq_curmsgs, 3);
  std::string order;
  for (char text[4] = {}; sys(SYS_mq_timedreceive, queue, text, 4, nullptr, nullptr) == 1;)
    order += text[0];
  EXPECT_EQ(order, "bac");
}

TEST(PosixQueue, HasANameUntilItIsUnlinked) {
  const int queue = open_queue();
  EXPECT_THAT(sys(SYS_mq_open, "queue", O_RDWR | O_CREAT | O_EXCL, 0600, nullptr),
              FailsWith(EEXIST));
  const long reader = must(sys(SYS_mq_open, "queue", O_RDONLY, 0, nullptr));
  EXPECT_THAT(sys(SYS_mq_timedsend, reader, "a", 1, 0, nullptr), FailsWith(EBADF));
  EXPECT_THAT(sys(SYS_mq_unlink, "queue"), Returns(0));
  EXPECT_THAT(sys(SYS_mq_open, "queue", O_RDONLY, 0, nullptr), FailsWith(ENOENT));
  must(sys(SYS_mq_timedsend, queue, "a", 1, 0, nullptr));
  EXPECT_EQ(readiness(reader), POLLIN | POLLOUT);
}

TEST(PosixQueue, NotifiesOnce) {
  const int queue = open_queue();
  block_signals(bit(SIGUSR1));
  sigevent event{.sigev_value = {42}, .sigev_signo = SIGUSR1, .sigev_notify = SIGEV_SIGNAL};
  must(sys(SYS_mq_notify, queue, &event));
  EXPECT_THAT(sys(SYS_mq_notify, queue, &event), FailsWith(EBUSY));
  must(sys(SYS_mq_timedsend, queue, "a", 1, 0, nullptr));
  const siginfo_t info = take_signal(SIGUSR1);
  EXPECT_EQ(info.si_code, SI_MESGQ);
  EXPECT_EQ(info.si_int, 42);
  EXPECT_THAT(sys(SYS_mq_notify, queue, &event), Returns(0));
}

TEST(MessageQueue, AWaiterGetsWhatIsSentJustBeforeTheRemoval) {
  enter_namespaces(CLONE_NEWIPC);
  const long id = must(sys(SYS_msgget, IPC_PRIVATE, 0600));
  Message message{1, "last"};
  const pid_t receiver =
      spawn([&] { EXPECT_THAT(sys(SYS_msgrcv, id, &message, 4, 0, 0), Returns(4)); });
  const std::string status = "/proc/" + std::to_string(receiver) + "/status";
  eventually([&] { return read_file(status).find("State:\tS") != std::string::npos; });
  must(sys(SYS_msgsnd, id, &message, 4, 0));
  must(sys(SYS_msgctl, id, IPC_RMID, nullptr));
  EXPECT_THAT(wait_for(receiver), ExitsWith(0));
}

}  // namespace
}  // namespace cordon::conformance

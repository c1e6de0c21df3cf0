// Making namespaces and joining them.
#pragma once

#include "sentry/kernel/task.h"

namespace cordon::sentry {

// Every Namespace::Kind, with that of users first, since it owns those that are made with it.
inline constexpr std::array kNamespaceKinds{Namespace::Kind::kUsers,  Namespace::Kind::kMounts,
                                            Namespace::Kind::kPids,   Namespace::Kind::kUts,
                                            Namespace::Kind::kIpc,    Namespace::Kind::kCgroups,
                                            Namespace::Kind::kNetwork};

// Null if the task has exited and let it go.
std::shared_ptr<Namespace> namespace_of(const Task& task, Namespace::Kind kind);

// These change `resources`, a copy of the task's with an FsContext of its own where that matters,
// so that a failure leaves the task as it was. They keep the kernel lock.

// Makes one of each kind that has its CLONE_NEW* flag in `flags`.
Result<void> make_namespaces(const Task& task, Task::Resources& resources, uint64_t flags);
// As setns does.
Result<void> join_namespace(const Task& task, Task::Resources& resources,
                            const std::shared_ptr<Namespace>& space);

}  // namespace cordon::sentry

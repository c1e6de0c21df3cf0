#include "tools/cordon/guest/problem.h"

namespace cordon::guest {
namespace {

Status status_for(Errno error) {
  switch (error.code) {
    case ENOENT: return Status::kMissing;
    case EEXIST:
    case ENOTEMPTY:
    case EBUSY: return Status::kConflict;
    case EACCES:
    case EPERM:
    case EROFS: return Status::kForbidden;
    case ENOSPC:
    case EDQUOT:
    case EFBIG: return Status::kFull;
    case EAGAIN:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case EOVERFLOW: return Status::kTooMany;
    case ECONNREFUSED: return Status::kGone;
    case EIO: return Status::kInternal;
    default: return Status::kInvalid;
  }
}

}  // namespace

Problem Problem::of(std::string_view subject, Errno error) {
  return {status_for(error), failure(subject, error).message};
}

}  // namespace cordon::guest

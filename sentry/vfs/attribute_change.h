#pragma once

#include "sentry/vfs/inode.h"

namespace cordon::sentry {

// Applies all of `change` but the size, to Attributes or to a record with the same members.
template <class Record>
void apply_change(const AttributeChange& change, Timespec now, Record& record) {
  record.permissions = change.permissions.value_or(record.permissions);
  record.uid = change.uid.value_or(record.uid);
  record.gid = change.gid.value_or(record.gid);
  record.accessed = change.accessed.value_or(record.accessed);
  record.modified = change.modified.value_or(record.modified);
  record.changed = now;
}

}  // namespace cordon::sentry

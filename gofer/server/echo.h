// The sentry tells the guest of what it has had the gofer change. The host's word of the same
// change would be a second, and these functions say how to know it.
#pragma once

#include <sys/inotify.h>

#include "gofer/protocol/messages.h"

namespace cordon::gofer {

struct Echo {
  uint32_t events = 0;
  std::vector<Name> entries;    // As their directories report them.
  std::vector<Identity> files;  // As they report themselves.
};

inline Echo echo_of(const auto& /*request*/, const auto& /*reply*/) { return {}; }

inline Echo echo_of(const Create& request, const Held& /*made*/) {
  return {IN_CREATE | IN_ATTRIB, {request.entry}};
}

inline Echo echo_of(const Link& request, const Status& file) {
  return {IN_CREATE | IN_ATTRIB, {request.entry}, {file.identity}};
}

inline Echo echo_of(const Remove& request, const Held& file) {
  return {IN_DELETE | IN_ATTRIB | IN_DELETE_SELF, {request.entry}, {file.status.identity}};
}

inline Echo echo_of(const Rename& request, const Rename::Reply& reply) {
  return {IN_MOVE | IN_MOVE_SELF | IN_ATTRIB | IN_DELETE_SELF,
          {request.from, request.to},
          {reply.moved.identity, reply.displaced ? reply.displaced->status.identity : Identity{}}};
}

template <class R>
requires std::is_same_v<R, SetStatus> || std::is_same_v<R, SetXattr> Echo
echo_of(const R& request, const Status& file) {
  Name entry{request.file};
  if (std::vector<std::string>& names = entry.directory.names; !names.empty()) {
    entry.name = std::move(names.back());
    names.pop_back();
  }
  return {IN_ATTRIB | IN_MODIFY | IN_CLOSE_WRITE, {std::move(entry)}, {file.identity}};
}

}  // namespace cordon::gofer

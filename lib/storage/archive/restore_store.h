// A restore command as an object store. Its keys are the names that a server would ask for; it cannot list.
#pragma once

#include <memory>

#include "storage/archive/restore_command.h"
#include "storage/io/object_store.h"

namespace walsift {

Store open_restore_store(std::shared_ptr<RestoreCommand> command);

}  // namespace walsift

// The messages of pg_logical_emit_message(), for the sinks that ask for them.

#include "pg/record/message.h"
#include "rows/transaction_decoder.h"

namespace walsift {

void TransactionDecoder::take_lone_message(const Record& record) {
  emitter_.begin({.lsn = record.lsn()});
  tell_message(record.main(), record.lsn());
  emitter_.end();
}

void TransactionDecoder::take_message_part(const PendingChange& part) {
  message_ += as_text(part.after);
  if (part.kind == PendingChange::Kind::kMessageEnd)
    tell_message(to_bytes(std::exchange(message_, {})), part.lsn);
}

void TransactionDecoder::tell_message(Bytes main, Lsn lsn) {
  const MessageRecord message = parse_message(main);
  if (!message_encoding_) message_encoding_ = find_encoding(catalog().database.encoding);
  emitter_.ddl(
      {.message = Message{std::string(message.prefix), std::string(message.content), message_encoding_}},
      lsn);
}

}  // namespace walsift

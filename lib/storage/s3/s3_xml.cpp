#include "storage/s3/s3_xml.h"

#include <fmt/core.h>

#include <charconv>
#include <pugixml.hpp>

namespace walsift {
namespace {

// Null if the document is broken, or of another kind. A key may be all blanks.
pugi::xml_node root_of(pugi::xml_document& document, std::string_view xml, const char* name) {
  constexpr unsigned kOptions = pugi::parse_cdata | pugi::parse_escapes | pugi::parse_ws_pcdata_single;
  return document.load_buffer(xml.data(), xml.size(), kOptions, pugi::encoding_utf8) ? document.child(name)
                                                                                     : pugi::xml_node();
}

std::optional<ObjectInfo> object_of(const pugi::xml_node& node) {
  ObjectInfo object{.key = node.child_value("Key")};
  const std::string_view size = node.child_value("Size");
  const auto [end, failure] = std::from_chars(size.data(), size.data() + size.size(), object.size);
  if (object.key.empty() || failure != std::errc() || end != size.data() + size.size()) return std::nullopt;
  object.version = fmt::format("{} {} {}", etag_in(node.child_value("ETag")), object.size,
                               node.child_value("LastModified"));
  return object;
}

}  // namespace

std::optional<S3ListingPage> parse_s3_listing(std::string_view xml) {
  pugi::xml_document document;
  const pugi::xml_node root = root_of(document, xml, "ListBucketResult");
  if (root.empty()) return std::nullopt;
  S3ListingPage page;
  if (std::string_view(root.child_value("IsTruncated")) == "true") {
    page.next_token = root.child_value("NextContinuationToken");
    if (page.next_token.empty()) return std::nullopt;
  }
  for (const pugi::xml_node& node : root.children("Contents")) {
    std::optional<ObjectInfo> object = object_of(node);
    if (!object) return std::nullopt;
    page.content.objects.push_back(std::move(*object));
  }
  for (const pugi::xml_node& group : root.children("CommonPrefixes")) {
    for (const pugi::xml_node& prefix : group.children("Prefix")) {
      page.content.folders.emplace_back(prefix.child_value());
    }
  }
  return page;
}

std::string_view etag_in(std::string_view text) {
  if (text.starts_with("W/")) text.remove_prefix(2);
  if (text.starts_with('"')) text.remove_prefix(1);
  return text.substr(0, text.find_first_of("\" "));
}

S3Complaint parse_s3_complaint(std::string_view xml) {
  pugi::xml_document document;
  const pugi::xml_node root = root_of(document, xml, "Error");
  return {root.child_value("Code"), root.child_value("Message"), root.child_value("Region")};
}

}  // namespace walsift

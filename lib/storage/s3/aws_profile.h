// The AWS CLI's settings: its variables, and the chosen profile of its two files.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace walsift {

// By name. One that is nested, as `addressing_style` below `s3 =`, is "s3.addressing_style".
using AwsSection = std::map<std::string, std::string>;

// By the words in the brackets, with one blank between them. An Error names a line but never quotes it.
std::map<std::string, AwsSection> parse_aws_file(std::string_view text);

// Empty if it is not set.
std::string aws_variable(const char* name);

struct AwsProfile {
  // Reads the files anew. Throws if AWS_PROFILE names a profile that neither has.
  static AwsProfile load();

  // The variable if it is set, or else the key of the credentials file or the config file. Empty if none is.
  std::string setting(const char* variable, const std::string& key) const;

  std::string name;
  AwsSection credentials, config;
  AwsSection services;  // the section that the profile's `services` names
};

std::string aws_value(const AwsSection& section, const std::string& key);

}  // namespace walsift

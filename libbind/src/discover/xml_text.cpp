#include "discover/xml_text.hpp"

#include <expat.h>

#include <map>
#include <memory>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace rankbind {
namespace {

constexpr int deepest_nesting = 128;

class Rewriter {
 public:
  explicit Rewriter(int newest_format) : newest_format_(newest_format) {
    if (!parser_) throw std::bad_alloc();
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(
        parser_.get(),
        [](void* self, const char* name, const char** attributes) {
          static_cast<Rewriter*>(self)->open(name, attributes);
        },
        [](void* self, const char* name) { static_cast<Rewriter*>(self)->close(name); });
    XML_SetCharacterDataHandler(parser_.get(), [](void* self, const char* text, int size) {
      static_cast<Rewriter*>(self)->text_.append(text, size);
    });
  }

  std::string rewrite(std::string_view text) && {
    if (XML_Parse(parser_.get(), text.data(), static_cast<int>(text.size()), 1) == XML_STATUS_OK) {
      return std::move(output_);
    }
    if (!fault_.empty()) throw InputError(fault_);
    const auto code = XML_GetErrorCode(parser_.get());
    const auto line = XML_GetCurrentLineNumber(parser_.get());
    if (code == XML_ERROR_NO_ELEMENTS || code == XML_ERROR_UNCLOSED_TOKEN) {
      reject("it is truncated at line {}", line);
    }
    reject("it is not valid XML at line {}: {}", line, XML_ErrorString(code));
  }

 private:
  using Attributes = std::map<std::string_view, std::string_view>;

  // An exception must not cross expat's C frames.
  void fail(std::string fault) {
    if (fault_.empty()) fault_ = std::move(fault);
    XML_StopParser(parser_.get(), XML_FALSE);
  }

  void check_root(std::string_view name, Attributes attributes) {
    if (name != "topology") return fail("it is not hwloc XML, as 'lstopo FILE.xml' writes it");
    const auto version = attributes["version"];
    if (parse_integer(version.substr(0, version.find('.'))) > newest_format_) {
      fail(
          fmt::format("its format, version {0}, is too new for hwloc {1}; export it with "
                      "'lstopo --export-xml-flags v{1} FILE.xml'",
                      printable(version), newest_format_));
    }
  }

  void open(std::string_view name, const char** pairs) {
    if (std::exchange(tag_is_open_, true)) output_ += '>';
    text_.clear();
    output_.append("<").append(name);
    Attributes attributes;
    for (; *pairs != nullptr; pairs += 2) {
      attributes[pairs[0]] = pairs[1];
      append_attribute(pairs[0], pairs[1]);
    }
    // hwloc crashes on an object that has a set but not its complete twin.
    for (const auto& [set, twin] :
         {std::pair("cpuset", "complete_cpuset"), std::pair("nodeset", "complete_nodeset")}) {
      if (name == "object" && attributes.contains(set) && !attributes.contains(twin)) {
        append_attribute(twin, attributes[set]);
      }
    }
    if (depth_ == 0) check_root(name, std::move(attributes));
    if (++depth_ > deepest_nesting) {
      fail(fmt::format("its elements nest deeper than the limit of {}", deepest_nesting));
    }
  }

  void close(std::string_view name) {
    --depth_;
    const bool childless = std::exchange(tag_is_open_, false);
    if (childless && trim(text_).empty()) {
      output_ += "/>";
      return;
    }
    if (childless) {
      output_ += '>';
      append_escaped(text_);
    }
    output_.append("</").append(name).append(">");
  }

  void append_attribute(std::string_view name, std::string_view value) {
    output_.append(" ").append(name).append("=\"");
    append_escaped(value);
    output_ += '"';
  }

  void append_escaped(std::string_view text) {
    for (const char letter : text) {
      switch (letter) {
        case '&': output_ += "&amp;"; break;
        case '<': output_ += "&lt;"; break;
        case '>': output_ += "&gt;"; break;
        case '"': output_ += "&quot;"; break;
        default: output_ += letter;
      }
    }
  }

  std::unique_ptr<XML_ParserStruct, void (*)(XML_Parser)> parser_{XML_ParserCreate(nullptr),
                                                                  XML_ParserFree};
  int newest_format_;
  int depth_ = 0;
  bool tag_is_open_ = false;
  std::string text_;
  std::string output_;
  std::string fault_;
};

}  // namespace

std::string normalise_topology_xml(std::string_view text, int newest_format) {
  if (trim(text).empty()) reject("it is empty");
  return Rewriter(newest_format).rewrite(text);
}

}  // namespace rankbind

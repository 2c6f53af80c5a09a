
#include "base/format.hpp"
#include "base/text.hpp"
#include "rankbind/topology.hpp"

namespace rankbind {

std::optional<PciAddress> PciAddress::parse(std::string_view text) {
  auto fields = split(text, ':');
  if (fields.size() == 2) fields.insert(fields.begin(), "0");
  if (fields.size() != 3) return std::nullopt;
  const auto slot = split(fields[2], '.');
  if (slot.size() != 2) return std::nullopt;

  const auto domain = parse_integer<std::uint32_t>(fields[0], 16);
  const auto bus = parse_integer<std::uint8_t>(fields[1], 16);
  const auto device = parse_integer<std::uint8_t>(slot[0], 16);
  const auto function = parse_integer<std::uint8_t>(slot[1], 16);
  if (!domain || !bus || !device || !function) return std::nullopt;
  return PciAddress{*domain, *bus, *device, *function};
}

std::string PciAddress::str() const {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

}  // namespace rankbind

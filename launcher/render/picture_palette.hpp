#pragma once

#include <array>
#include <string_view>

#include "rankbind/id_set.hpp"

namespace rankbind::picture {

/// A light ground for black text: its number among a terminal's 256 colours, and the same in SVG.
struct Colour {
  int terminal;
  std::string_view rgb;
};

/// The colour of something that these ranks use. The labels name them too, so colours may repeat.
inline Colour colour_of(const IdSet& ranks) {
  constexpr Colour several{252, "#d0d0d0"};
  constexpr std::array<Colour, 12> colours{{{117, "#87d7ff"},
                                            {215, "#ffaf5f"},
                                            {114, "#87d787"},
                                            {218, "#ffafd7"},
                                            {227, "#ffff5f"},
                                            {147, "#afafff"},
                                            {210, "#ff8787"},
                                            {122, "#87ffd7"},
                                            {180, "#d7af87"},
                                            {177, "#d787ff"},
                                            {149, "#afd75f"},
                                            {74, "#5fafd7"}}};
  return ranks.size() > 1 ? several : colours[ranks.first() % colours.size()];
}

}  // namespace rankbind::picture

#pragma once

#include <string>

#include "render/picture.hpp"

namespace rankbind::picture {

/// Throws InputError if the file cannot be written.
void save_svg(const Picture& picture, const std::string& path);

/// The picture as it suits stdout: in colour for a terminal, and no wider than that.
std::string for_stdout(const Picture& picture);

}  // namespace rankbind::picture

#pragma once

/* Marks the symbols that librankbind exports. Everything else is hidden. */
#define RANKBIND_API __attribute__((visibility("default")))

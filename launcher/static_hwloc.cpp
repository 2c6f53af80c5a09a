// Keeps libudev out of the program. A static hwloc may name it, but only to learn the models and
// serial numbers of disks, and does without them when udev_new fails.

extern "C" {
[[gnu::weak]] void* udev_new() { return nullptr; }
[[gnu::weak]] void* udev_unref() { return nullptr; }
[[gnu::weak]] void* udev_device_new_from_subsystem_sysname() { return nullptr; }
[[gnu::weak]] void* udev_device_get_property_value() { return nullptr; }
[[gnu::weak]] void* udev_device_unref() { return nullptr; }
}

// Keeps libudev out of the program. A static hwloc may name it, but only to learn the models and
// serial numbers of disks, and does without them when udev_new fails.

#define WITHOUT_UDEV(name) \
  extern "C" [[gnu::weak]] void* name() { return nullptr; }

WITHOUT_UDEV(udev_new)
WITHOUT_UDEV(udev_unref)
WITHOUT_UDEV(udev_device_new_from_subsystem_sysname)
WITHOUT_UDEV(udev_device_get_property_value)
WITHOUT_UDEV(udev_device_unref)

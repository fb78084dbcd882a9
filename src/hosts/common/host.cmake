# What every host shares, and the table's own entry point.
oneop_host(common SOURCES call.cc overlap.cc own_library.cc platform.cc run_time.cc tasks.cc
           EXPORTS oneop_table)

# What every host shares, and the table's own entry points.
oneop_host(common SOURCES call.cc run_time.cc tasks.cc EXPORTS oneop_library oneop_table)

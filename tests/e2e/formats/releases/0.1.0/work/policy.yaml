version: 1
filesystem_policy: { read_only: [/usr, /bin, /lib, /lib64], read_write: [/srv/work] }
# edited

# Gives the node a cgroup tree of its own, on cgroup v1, hybrid and v2 hosts. Source after common.sh.
# shellcheck shell=bash disable=SC2154

has_cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# Runs in the node's PID 1, before it has a cgroup namespace. On v1 the node stays in the caller's
# cgroup, whose limits still hold. On v2 a cgroup that holds processes cannot hand controllers down,
# so the node moves to a new top-level one.
enter_cgroup() {
  has_cgroup_v2 || return 0
  echo "+cpu +cpuset +memory +pids" >/sys/fs/cgroup/cgroup.subtree_control ||
    fail "cannot enable the cpu, cpuset, memory and pids controllers in /sys/fs/cgroup"
  mkdir -p "/sys/fs/cgroup$cgroup"
  echo $$ >"/sys/fs/cgroup$cgroup/cgroup.procs"
}

# Runs on the node: re-mounts the tree so that its root is the node's own cgroup.
mount_cgroups() {
  local version=1
  ! has_cgroup_v2 || version=2
  umount --recursive --lazy /sys/fs/cgroup
  "mount_cgroups_v$version"
}

mount_cgroups_v1() {
  mount -t tmpfs cgroup /sys/fs/cgroup
  local controllers controller path
  while IFS=: read -r _ controllers _; do
    [[ $controllers ]] || continue
    path=/sys/fs/cgroup/${controllers#name=}
    mkdir "$path"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$path"
    mkdir -p "$path$cgroup"
    [[ $controllers == *,* ]] || continue
    for controller in ${controllers//,/ }; do ln -s "$path" "/sys/fs/cgroup/$controller"; done
  done </proc/self/cgroup
  for path in cpuset.cpus cpuset.mems; do
    cat "/sys/fs/cgroup/cpuset/$path" >"/sys/fs/cgroup/cpuset$cgroup/$path"
  done
}

mount_cgroups_v2() {
  mount -t cgroup2 cgroup /sys/fs/cgroup
  local controller path
  # The root must hold no process before it can hand controllers down.
  mkdir /sys/fs/cgroup/node
  echo $$ >/sys/fs/cgroup/node/cgroup.procs
  for controller in $(</sys/fs/cgroup/cgroup.controllers); do
    for path in /sys/fs/cgroup "/sys/fs/cgroup$cgroup"; do
      mkdir -p "$path"
      echo "+$controller" >"$path/cgroup.subtree_control"
    done
  done
}

remove_cgroups() {
  find /sys/fs/cgroup -depth -type d \( -path "*$cgroup" -o -path "*$cgroup/*" \) -delete 2>/dev/null || true
}

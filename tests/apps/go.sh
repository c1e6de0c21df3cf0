#!/usr/bin/env bash
# The Go compiler and a program of its making, whose runtime makes its own syscalls.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

cat >main.go <<'EOF'
package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

func fault(pointer *int) (message interface{}) {
	defer func() { message = recover() }()
	return *pointer
}

func main() {
	// Only a signal can take the processor from this loop, which each collection has to.
	go func() {
		for {
		}
	}()

	sizes := make(chan int)
	for i := 1; i <= 100; i++ {
		go func(size int) { sizes <- len(make([]byte, size<<10)) }(i)
	}
	total := 0
	for i := 0; i < 100; i++ {
		total += <-sizes
	}
	runtime.GC()
	fmt.Println(total)
	fmt.Println(fault(nil))

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	syscall.Kill(os.Getpid(), syscall.SIGUSR1)
	fmt.Println(<-signals)

	reader, writer, _ := os.Pipe()
	defer writer.Close()
	reader.SetDeadline(time.Now().Add(10 * time.Millisecond))
	_, err := io.ReadAll(reader)
	fmt.Println(os.IsTimeout(err))

	output, err := exec.Command("echo", "child").Output()
	fmt.Printf("%q %v\n", output, err)
}
EOF

check "build and run" <<'EOF'
export GOCACHE=$PWD/cache GOPATH=$PWD/path GOPROXY=off CGO_ENABLED=0
go build -o program main.go
./program
--- prints
5171200
runtime error: invalid memory address or nil pointer dereference
user defined signal 1
true
"child\n" <nil>
EOF

cat >sleeper.go <<'EOF'
package main

import "runtime"

func main() {
	runtime.LockOSThread()
	ball := make(chan int)
	go func() {
		runtime.LockOSThread()
		for count := range ball {
			ball <- count + 1
		}
	}()
	count := 0
	for count < 2000 {
		ball <- count
		count = <-ball
	}
	println(count)
}
EOF

# Where syscalls are patched at all, as those of dd show, so are the runtime's.
check "threads that wake each other" <<'EOF'
export GOCACHE=$PWD/cache GOPATH=$PWD/path GOPROXY=off CGO_ENABLED=0
patched() { awk '/^patched/ { print $2 }' /proc/cordon/counts 2>/dev/null || echo 0; }
patches() {
  local before=$(patched)
  "$@"
  verdicts+=($(($(patched) - before > 1000)))
}
go build -o sleeper sleeper.go
patches dd if=/dev/zero of=/dev/null count=2000 status=none
patches ./sleeper
[[ ${verdicts[0]} == "${verdicts[1]}" ]]
--- prints
2000
EOF

mkdir module
echo 'module example.test/module' >module/go.mod
cat >module/files_test.go <<'EOF'
package module

import (
	"os"
	"testing"
)

func TestWriteAndRead(t *testing.T) {
	path := t.TempDir() + "/file"
	os.WriteFile(path, []byte("text"), 0o600)
	if read, err := os.ReadFile(path); string(read) != "text" {
		t.Fatal(err)
	}
}

func TestThatFails(t *testing.T) { t.Fail() }
EOF

check "go test" <<'EOF'
export GOCACHE=$PWD/cache GOPATH=$PWD/path GOPROXY=off CGO_ENABLED=0
cd module
go test -vet=off -v | grep -oE '^--- \w+: \w+' || true
--- prints
--- PASS: TestWriteAndRead
--- FAIL: TestThatFails
EOF

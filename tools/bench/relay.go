// relay ROUNDS: goroutines on threads of their own pass a number round a ring, and make garbage.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
)

const runners = 16

var kept [runners][]byte

func run(index int, from <-chan int, to chan<- int) {
	runtime.LockOSThread()
	for count := range from {
		kept[index] = make([]byte, 16<<10)
		to <- count + 1
	}
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	first := make(chan int)
	last := first
	for index := 0; index < runners; index++ {
		next := make(chan int)
		go run(index, last, next)
		last = next
	}
	count := 0
	for ; rounds > 0; rounds-- {
		first <- count
		count = <-last
	}
	fmt.Println(count / runners)
}

// Computes and allocates in several goroutines.
package main

import (
	"sort"
	"sync"
	"time"
)

var kept [4][]int

//go:noinline
func frameless(x int) int {
	for i := 0; i < 20; i++ {
		x = x*1103515245 + 12345
	}
	return x
}

//go:noinline
func shuffle(seed int) []int {
	numbers := make([]int, 1000)
	for i := range numbers {
		seed = frameless(seed)
		numbers[i] = seed
	}
	return numbers
}

func main() {
	var group sync.WaitGroup
	for i := range kept {
		group.Add(1)
		go func(slot int) {
			defer group.Done()
			for round := 0; round < 1500; round++ {
				kept[slot] = shuffle(time.Now().Nanosecond())
				sort.Ints(kept[slot])
			}
		}(i)
	}
	group.Wait()
}

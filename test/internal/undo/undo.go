// Package undo takes down what was set up, in the reverse order.
package undo

import (
	"slices"
	"sync"
)

// Stack is safe for concurrent use. The zero Stack is empty.
type Stack struct {
	mu    sync.Mutex
	steps []func()
}

// Push adds a step.
func (s *Stack) Push(step func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps = append(s.steps, step)
}

// Run runs and forgets the steps, the newest first.
func (s *Stack) Run() {
	s.mu.Lock()
	steps := s.steps
	s.steps = nil
	s.mu.Unlock()
	for _, step := range slices.Backward(steps) {
		step()
	}
}

// Package spelling finds the word that was probably meant.
package spelling

import "strings"

// longestWord bounds the work on one comparison.
const longestWord = 256

// Nearest returns the known word that is most like word, and whether that is near enough to be a slip.
func Nearest(word string, known []string) (best string, near bool) {
	word = Fold(word[:min(len(word), longestWord)])
	least := -1
	for _, candidate := range known {
		folded := Fold(candidate)
		cost := Distance(word, folded)
		if len(word) >= 3 && (strings.HasPrefix(folded, word) || strings.HasPrefix(word, folded)) {
			cost = min(cost, 1)
		}
		if least < 0 || cost < least {
			best, least = candidate, cost
		}
	}
	return best, least <= max(1, len(word)/3)
}

// Fold drops what tells readOnly, read-only and read_only apart.
func Fold(word string) string {
	return strings.Map(func(c rune) rune {
		if c == '_' || c == '-' || c == ' ' {
			return -1
		}
		return c
	}, strings.ToLower(word))
}

// Distance counts insertions, deletions, changes, and swaps of neighbours.
func Distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

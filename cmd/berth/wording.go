package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

func numberOf[N ~int | ~int64 | ~uint32 | ~uint64](n N, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}

func words(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = word(arg)
	}
	return strings.Join(quoted, " ")
}

// word quotes text unless it reads as one word without that.
func word(text string) string {
	if quoted := strconv.Quote(text); text == "" || strings.Contains(text, " ") || len(quoted) != len(text)+2 {
		return quoted
	}
	return text
}

func span(noun string, first, last uint64) string {
	if first == last {
		return fmt.Sprintf("%s %d", noun, first)
	}
	return fmt.Sprintf("%ss %d to %d", noun, first, last)
}

func joinGiven(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

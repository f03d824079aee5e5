package main

// A rate limit is waited out; a billing refusal comes back at once.
func Example() {
	main()
	// Output:
	// small: Hello; calls so far: 2
	// costly: insufficient_quota; calls so far: 3
}

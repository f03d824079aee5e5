package main

func Example() {
	main()
	// Output: 100 requests, 1 sent
}

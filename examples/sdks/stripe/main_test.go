package main

// stripe-go gives each write a key, so three attempts make one customer.
func Example() {
	main()
	// Output:
	// created cus_1: 3 calls, 1 customer
	// read twice: 5 calls, 1 customer
}

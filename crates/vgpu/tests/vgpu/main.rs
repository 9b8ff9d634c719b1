//! The virtual GPU through its public API, on PTX written for each test.

mod conformance;

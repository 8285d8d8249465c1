//! C++ names as people read them.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Templates in CUTLASS and PyTorch nest deeper than the demangler allows by default.
const DEPTH: u32 = 512;

/// The demangled form of `name`, or `name` itself if it is not a mangled C++ name.
pub fn demangle(name: &str) -> String {
    let demangled = || {
        let symbol = Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(DEPTH)).ok()?;
        symbol.demangle_with_options(&DemangleOptions::new().recursion_limit(DEPTH)).ok()
    };
    // A plain name such as `f` is also the mangled form of a type.
    name.starts_with("_Z").then(demangled).flatten().unwrap_or_else(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(demangle("_Z5saxpyPKfS0_Pfi"), "saxpy(float const*, float const*, float*, int)");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_Zbroken"), "_Zbroken");
    }
}

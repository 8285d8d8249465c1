//! What fails the build, each beside a twin that differs only in that and builds.

use crate::support::Folder;

/// Each row has what replaces `@` in the twin and in the faulty file, and what the error must say.
/// The twins are built as one file, each with its number in place of `#`.
#[track_caller]
fn check(template: &str, rows: &[(&str, &str, &str)]) {
    let folder = Folder::new();
    let twins =
        rows.iter().enumerate().map(|(n, row)| template.replace('@', row.0).replace('#', &n.to_string()));
    folder.build(&twins.collect::<Vec<_>>().join("\n")).unwrap();
    for (_, faulty, cause) in rows {
        let error = folder.build(&template.replace('@', faulty).replace('#', "")).expect_err(faulty);
        assert!(error.contains(cause), "{faulty}: expected {cause:?} in: {error}");
    }
}

#[test]
fn records_whose_layout_rust_cannot_share() {
    check(
        "struct Row# { @ }; GPUINST_PROBE void probe#(Row#* row) {}",
        &[
            ("int flags;", "int flags : 3;", "the record `Row`: its field `flags`: it is a bit-field"),
            (
                "char c; int n;",
                "char c; int n __attribute__((packed));",
                "`Row`: its field `n`: it is packed",
            ),
            ("int n; char c;", "int n __attribute__((packed)); char c;", "the record `Row`: it is packed"),
            ("uint8_t seen;", "bool seen;", "`Row`: its field `seen`: the type `bool` cannot be shared"),
            ("uint64_t next;", "Row* next;", "`Row`: its field `next`: a pointer cannot be shared"),
            ("struct { int a; } u;", "union { int a; } u;", "`Row`: its field `u`: a union cannot be shared"),
            ("alignas(16) int n;", "alignas(32) int n;", "the record Row is aligned to more than 16 bytes"),
            ("int n;", "", "the record `Row`: it is empty"),
        ],
    );
}

#[test]
fn signatures_that_no_call_can_fill() {
    let twelve_words = "double, double, double, double, double, int, int";
    check(
        "GPUINST_PROBE void probe#(@) {}",
        &[
            ("int n", "short n", "the probe `probe`: its parameter `n`: the type `short` cannot be passed"),
            ("int* n", "int& n", "its parameter `n`: a reference cannot be passed"),
            ("char*", "void*", "its parameter 1: it points to void"),
            ("gpuinst::List a", "gpuinst::List a, gpuinst::List b", "it takes 2 lists"),
            (twelve_words, &format!("{twelve_words}, bool"), "take 13 32-bit words, and may take 12"),
        ],
    );
    check(
        "@",
        &[
            (
                "GPUINST_PROBE long a() { return 0; }",
                "GPUINST_PROBE int* a() { return 0; }",
                "its result: a pointer",
            ),
            (
                "GPUINST_PROBE void b() {}",
                "namespace n { GPUINST_PROBE void b() {} }",
                "outside any namespace",
            ),
            (
                "GPUINST_PROBE void c() {}",
                "GPUINST_PROBE void c() {} GPUINST_PROBE void c(int) {}",
                "overloaded",
            ),
            (
                "GPUINST_PROBE void d() {}",
                "__device__ void d() {}",
                "no function in it is marked with GPUINST_PROBE",
            ),
        ],
    );
}

#[test]
fn memory_that_is_the_programs() {
    check(
        "@ int table#[4]; GPUINST_PROBE int probe#(int n) { return table#[n]; }",
        &[
            ("__device__", "__constant__", "the probe `probe`: it uses the `__constant__` variable `table`"),
            ("__device__", "__shared__", "`__shared__` variable"),
            ("__device__", "__managed__", "the `__managed__` variable `table`"),
            ("__device__", "extern __device__", "the variable `table`, which is not defined"),
        ],
    );
}

#[test]
fn what_a_probes_helper_may_not_do() {
    check(
        "__device__ __noinline__ long helper#(long n) { @; return n; }
         GPUINST_PROBE long probe#(long n) { return helper#(n); }",
        &[
            ("n = \"text\"[n]", "printf(\"text\")", "it calls `printf`"),
            ("n /= n - 7", "n = (long)malloc(n)", "it calls `malloc`"),
            ("n = sin(double(n))", "if (n > 1) n = helper(n - 1) * helper(n - 2) + 3", "it uses recursion"),
            ("n = [=] { return n * n; }()", "n = ((long (*)())n)()", "it makes an indirect call"),
            ("__syncwarp()", "__syncthreads()", "it waits at a block-wide barrier"),
            ("static int a[2]; n = a[n]++", "__shared__ int a[2]; n = a[n]++", "`__shared__` variable"),
        ],
    );
}

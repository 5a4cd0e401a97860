fn main() -> std::process::ExitCode {
    job_runner::main()
}

fn main() -> std::process::ExitCode {
    helm_job_operator::main()
}

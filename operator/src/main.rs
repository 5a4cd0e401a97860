fn main() {
    for definition in helm_job_api::crd::definitions() {
        println!("---\n{definition}");
    }
}

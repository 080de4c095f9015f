#include "config/config_file.h"
#include "config/values.h"
#include "tests/unit/support/checks.h"

namespace verbscope {
namespace {

TEST(JobPatterns, MayBePastedAsWholePaths) {
  for (const char* text :
       {"jobs/job-{id}.scope", " /jobs//job-{id}.scope/ ", "/sys/fs/cgroup/jobs/job-{id}.scope"})
    EXPECT_EQ(value_of(parse_job_pattern(text)), "jobs/job-{id}.scope") << text;
  EXPECT_THAT(value_of(parse_config("owners:\n  job_patterns: ['a/{id}', 'b-{id}']\n", "my.yaml"))
                  .policy.job_patterns,
              ElementsAre("a/{id}", "b-{id}"));
}

TEST(JobPatterns, EachMistakeIsToldWhatToWrite) {
  for (const char* text : {"", "jobs/*", "jobs/{ID}", "{id}/{id}", "^jobs/(\\d+)$", "jobs/.+-{id}"})
    EXPECT_THAT(error_of(parse_job_pattern(text)), HasSubstr("with one {id}")) << text;
  for (const char* text : {"{id}", "/{id}/", "*/*{id}*"})
    EXPECT_THAT(error_of(parse_job_pattern(text)), HasSubstr("every process would be in a job")) << text;
  EXPECT_THAT(error_of(parse_job_pattern(std::string(252, 'a') + "{id}")), HasSubstr("at most 255"));
}

TEST(JobPatterns, AMistakeInTheFileIsGivenItsLine) {
  EXPECT_THAT(error_of(parse_config("owners:\n  job_patterns:\n  - 'a/{id}'\n  - 'b/*'\n", "my.yaml")),
              AllOf(HasSubstr("my.yaml:4"), HasSubstr("with one {id}")));
}

TEST(JobPatterns, AreBoundedInNumber) {
  std::string text = "owners:\n  job_patterns:\n";
  for (int count = 0; count < 32; ++count) text += "  - 'a/{id}'\n";
  EXPECT_EQ(error_of(parse_config(text, "my.yaml")), "no error");
  EXPECT_THAT(error_of(parse_config(text + "  - 'b/{id}'\n", "my.yaml")), HasSubstr("at most 32"));
}

}  // namespace
}  // namespace verbscope

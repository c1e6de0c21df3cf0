#include "tools/cordon/layer/changes.h"

#include <cstdlib>

#include <gtest/gtest.h>

namespace cordon::layer {
namespace {

TEST(LayerChanges, AnotherTreeAtThePathOfTheWorkspaceIsNotJudgedAsIt) {
  std::string path = testing::TempDir() + "layer-XXXXXX";
  ASSERT_NE(mkdtemp(path.data()), nullptr);
  Layer layer = Layer::open_or_create(path, "/workspace").take();
  layer.manifest().trees = {{.target = "/workspace"}};
  EXPECT_TRUE(create_file(layer.provide_tree(0)->get(), ".git").ok());

  EXPECT_EQ(layer.workspace_tree(), std::nullopt);
  const std::vector<Change> changes = list_changes(layer, **View::open(layer, 0)).take();
  EXPECT_TRUE(std::move(layer).destroy().ok());
  ASSERT_EQ(changes.size(), 1U);
  EXPECT_EQ(changes[0].path, ".git");
  EXPECT_FALSE(changes[0].controls_git);
}

}  // namespace
}  // namespace cordon::layer

import { useEffect, useState } from "react";
import { Button, FlatList, Pressable, StyleSheet, Text, View } from "react-native";
import type { Recommendation } from "tacitrec";
import { openRecommender, useFeed, useSimilar } from "tacitrec/react-native";

// Both are built into the app. The root is what the app trusts, so it is never fetched from the site.
const SITE = process.env.EXPO_PUBLIC_SITE ?? "";
const recommender = openRecommender({ trustedRoot: process.env.EXPO_PUBLIC_ROOT });

function Similar({ item }: { item: Recommendation }) {
  const { items } = useSimilar(recommender, item.itemId, 3);
  return <Text style={styles.note}>More like this: {items.map((each) => each.title).join(" · ")}</Text>;
}

export default function App() {
  const feed = useFeed(recommender, 10);
  const [opened, setOpened] = useState<string>();
  const [notice, setNotice] = useState("");
  const { refresh, shown } = feed;
  const report = (error: Error) => setNotice(error.message);

  // Once at launch, and never in answer to a tap: the site sees when a request comes.
  useEffect(() => {
    recommender.then((rec) => rec.update(SITE)).then(refresh, report);
  }, [refresh]);

  async function mute(tag: string) {
    await (await recommender).mute({ tags: tag });
    refresh();
  }

  function card({ item }: { item: Recommendation }) {
    const react = (action: string) => feed.record(item.itemId, action);
    const [tag] = item.tags;
    return (
      <View style={styles.card}>
        <Pressable role="button" onPress={() => react("click").then(() => setOpened(item.itemId), report)}>
          <Text style={styles.title}>{item.title}</Text>
          <Text style={styles.note}>{item.reason.text}</Text>
        </Pressable>
        {opened === item.itemId && <Similar item={item} />}
        <View style={styles.buttons}>
          <Button title="Like" onPress={() => react("like").then(refresh, report)} />
          <Button title="Not for me" onPress={() => react("dislike").then(refresh, report)} />
          {tag ? <Button title={`No ${tag}`} onPress={() => mute(tag).catch(report)} /> : null}
        </View>
      </View>
    );
  }

  return (
    <FlatList
      contentContainerStyle={styles.screen}
      data={feed.items}
      extraData={opened}
      keyExtractor={(item) => item.itemId}
      renderItem={card}
      refreshing={feed.loading}
      onRefresh={refresh}
      onEndReached={feed.more}
      onViewableItemsChanged={({ viewableItems }) => shown((viewableItems.at(-1)?.index ?? -1) + 1)}
      ListHeaderComponent={<Text style={styles.note}>{notice}</Text>}
      ListEmptyComponent={<Text>{feed.error ? "Waiting for the first download." : ""}</Text>}
      ListFooterComponent={
        <Button
          title="Erase my history and mutes"
          onPress={() => recommender.then((rec) => rec.reset()).then(refresh, report)}
        />
      }
    />
  );
}

const styles = StyleSheet.create({
  screen: { gap: 20, paddingHorizontal: 16, paddingVertical: 56 },
  card: { gap: 6 },
  title: { fontSize: 18, fontWeight: "600" },
  note: { color: "#555" },
  buttons: { flexDirection: "row", flexWrap: "wrap", gap: 8 },
});

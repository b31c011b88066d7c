"""The sample world's catalog: each cuisine's dishes, made with each ingredient that suits them."""

import numpy as np

from tacitrec_shared.format.catalog import Catalog

_MEATS = {"chicken", "beef", "pork", "lamb", "salmon", "shrimp"}
_ALLERGENS = {"salmon": "fish", "shrimp": "shellfish", "tofu": "soy"}

# Title, course, minutes, the dish's own allergen, and the main ingredients that it is made with.
_DISHES = {
    "Italian": (
        ("Creamy {} Risotto", "main", 40, "dairy", "mushroom pumpkin shrimp spinach chicken salmon"),
        ("{} Ragù with Pappardelle", "main", 90, "gluten", "beef lamb pork mushroom lentil eggplant"),
        ("{} Ravioli in Sage Butter", "main", 70, "dairy", "pumpkin spinach mushroom beef potato"),
        ("Lemon {} Linguine", "main", 20, "gluten", "shrimp salmon chicken spinach chickpea"),
        ("Tuscan {} Soup", "soup", 45, "none", "bean lentil chicken potato chickpea pumpkin"),
        ("{} Parmigiana", "main", 60, "dairy", "eggplant chicken cauliflower pork"),
        ("Rosemary {} Focaccia", "starter", 80, "gluten", "potato mushroom pumpkin eggplant"),
        ("Crispy {} Arancini", "starter", 50, "dairy", "mushroom beef spinach pumpkin"),
    ),
    "Japanese": (
        ("Miso-Glazed {}", "main", 25, "soy", "salmon eggplant tofu chicken pumpkin pork"),
        ("{} Katsu Curry", "main", 45, "gluten", "chicken pork tofu shrimp pumpkin eggplant"),
        ("{} Shoyu Ramen", "soup", 60, "gluten", "pork chicken mushroom tofu shrimp beef"),
        ("Teriyaki {} Rice Bowl", "main", 20, "soy", "salmon chicken beef tofu mushroom cauliflower"),
        ("Pan-Fried {} Gyoza", "starter", 50, "gluten", "pork shrimp mushroom chicken tofu"),
        ("{} Tempura with Ponzu", "starter", 30, "gluten", "shrimp pumpkin eggplant mushroom"),
        ("Sesame {} Soba", "salad", 15, "sesame", "spinach tofu salmon chicken"),
        ("Ginger {} Udon", "soup", 25, "gluten", "beef mushroom pork spinach"),
    ),
    "Indian": (
        ("{} Tikka Masala", "main", 50, "dairy", "chicken cauliflower chickpea lamb shrimp mushroom"),
        ("Saffron {} Biryani", "main", 80, "dairy", "lamb chicken shrimp chickpea mushroom potato"),
        ("Kerala {} Curry", "main", 35, "none", "shrimp salmon pumpkin eggplant lentil chickpea"),
        ("Tandoori {}", "main", 40, "dairy", "chicken cauliflower salmon lamb shrimp"),
        ("{} Samosas with Mint", "starter", 60, "gluten", "potato lamb lentil spinach chicken"),
        ("Cashew {} Korma", "main", 45, "nuts", "chicken lamb cauliflower pumpkin"),
        ("{} Dal with Cumin", "soup", 35, "none", "lentil spinach pumpkin chickpea"),
        ("Goan {} Vindaloo", "main", 70, "none", "pork lamb potato eggplant"),
    ),
    "Mexican": (
        ("Chipotle {} Tacos", "main", 25, "none", "chicken shrimp beef cauliflower mushroom pork salmon"),
        ("{} Enchiladas Verdes", "main", 50, "dairy", "chicken bean spinach pork mushroom potato"),
        ("Smoky {} Quesadillas", "starter", 15, "dairy", "bean chicken mushroom beef pumpkin"),
        ("{} Pozole Rojo", "soup", 90, "none", "pork chicken bean mushroom"),
        ("{} Tostadas with Lime", "starter", 20, "none", "shrimp bean chicken salmon lentil"),
        ("{} Mole Poblano", "main", 100, "nuts", "chicken pork pumpkin cauliflower"),
        ("Sizzling {} Fajitas", "main", 25, "gluten", "beef chicken shrimp mushroom tofu"),
        ("Oaxacan {} Tamales", "main", 120, "none", "pork bean chicken pumpkin"),
    ),
    "Thai": (
        ("{} Green Curry", "main", 30, "none", "chicken tofu shrimp eggplant beef salmon"),
        ("{} Pad Thai", "main", 25, "peanuts", "shrimp chicken tofu pork mushroom"),
        ("Holy Basil {} Stir-Fry", "main", 15, "soy", "pork chicken beef eggplant tofu mushroom"),
        ("{} Tom Yum", "soup", 25, "none", "shrimp mushroom salmon chicken tofu"),
        ("{} Massaman Curry", "main", 75, "peanuts", "beef lamb potato pumpkin chickpea"),
        ("{} Satay Skewers", "starter", 35, "peanuts", "chicken pork tofu beef"),
        ("{} Larb with Fresh Herbs", "salad", 20, "none", "pork chicken mushroom tofu"),
        ("Coconut {} Khao Soi", "soup", 45, "gluten", "chicken beef tofu pumpkin cauliflower"),
    ),
    "French": (
        ("{} Bourguignon", "main", 120, "none", "beef mushroom lentil lamb"),
        ("{} and Gruyère Quiche", "main", 60, "dairy", "spinach mushroom salmon pumpkin potato"),
        ("{} Provençal", "main", 40, "none", "chicken shrimp eggplant lamb salmon chickpea"),
        ("Silky {} Velouté", "soup", 35, "dairy", "cauliflower pumpkin mushroom potato chicken"),
        ("Golden {} Gratin", "main", 65, "dairy", "potato cauliflower spinach eggplant pumpkin"),
        ("Dijon {} with Tarragon", "main", 30, "dairy", "chicken pork salmon beef lamb"),
        ("Country {} Cassoulet", "main", 150, "none", "pork bean lamb chicken lentil"),
        ("{} Buckwheat Crêpes", "starter", 30, "dairy", "mushroom spinach salmon chicken shrimp"),
    ),
    "Moroccan": (
        ("{} Tagine with Apricots", "main", 100, "none", "lamb chicken chickpea pumpkin beef eggplant"),
        ("Harissa-Roasted {}", "main", 40, "none", "cauliflower chicken salmon eggplant lamb pumpkin"),
        ("{} Couscous with Almonds", "main", 45, "nuts", "lamb chicken chickpea pumpkin beef"),
        ("{} Harira", "soup", 60, "gluten", "lentil chickpea lamb beef bean"),
        ("Chermoula {} Skewers", "starter", 30, "none", "shrimp chicken salmon lamb mushroom"),
        ("Flaky {} Pastilla", "main", 90, "nuts", "chicken shrimp spinach pumpkin"),
        ("Warm {} Salad with Cumin", "salad", 25, "none", "lentil eggplant chickpea potato cauliflower"),
        ("Spiced {} Kefta", "starter", 35, "none", "lamb beef lentil chicken"),
    ),
    "Korean": (
        ("{} Bibimbap", "main", 40, "sesame", "beef tofu mushroom chicken salmon spinach"),
        ("{} Bulgogi", "main", 30, "soy", "beef pork chicken mushroom tofu"),
        ("Sticky Gochujang {}", "main", 35, "soy", "chicken cauliflower tofu pork salmon eggplant"),
        ("Kimchi {} Stew", "soup", 35, "soy", "pork tofu beef mushroom potato"),
        ("{} Japchae", "main", 35, "sesame", "beef mushroom spinach shrimp chicken"),
        ("{} and Scallion Pancakes", "starter", 20, "gluten", "shrimp potato pumpkin mushroom"),
        ("Steamed {} Mandu", "starter", 55, "gluten", "pork tofu beef shrimp"),
        ("{} Ssam Lettuce Wraps", "salad", 25, "soy", "pork beef chicken tofu salmon"),
    ),
    "Greek": (
        ("{} Souvlaki with Tzatziki", "main", 35, "dairy", "chicken pork lamb shrimp mushroom"),
        ("{} Moussaka", "main", 100, "dairy", "eggplant lamb beef lentil potato"),
        ("{} and Feta Filo Pie", "main", 70, "dairy", "spinach pumpkin chicken mushroom lamb"),
        ("Lemon-Oregano {} Bake", "main", 55, "none", "potato chicken salmon cauliflower chickpea lamb"),
        ("{} Orzo with Olives", "salad", 25, "gluten", "shrimp chicken chickpea spinach salmon"),
        ("Slow-Cooked {} Stifado", "main", 130, "none", "beef lamb mushroom bean pork"),
        ("{} Gyros", "main", 30, "gluten", "pork chicken lamb chickpea"),
        ("Island {} Soup with Dill", "soup", 50, "none", "bean lentil chickpea chicken salmon"),
    ),
    "American": (
        ("Hickory Barbecue {}", "main", 150, "none", "pork beef chicken salmon tofu cauliflower"),
        ("{} Burgers with Pickles", "main", 25, "gluten", "beef bean mushroom salmon lamb chicken"),
        ("Campfire {} Chili", "soup", 75, "none", "beef bean pork lentil pumpkin"),
        ("New England {} Chowder", "soup", 40, "dairy", "potato salmon shrimp cauliflower"),
        ("{} Mac and Cheese", "main", 40, "dairy", "pumpkin cauliflower pork spinach chicken"),
        ("Cajun {} Jambalaya", "main", 55, "none", "shrimp chicken pork bean"),
        ("Buffalo {} Bites", "starter", 35, "dairy", "chicken cauliflower shrimp tofu potato"),
        ("Sunday {} Pot Pie", "main", 80, "dairy", "chicken beef mushroom lentil salmon"),
    ),
}
CUISINES = tuple(_DISHES)
MIN_ITEMS = 40


def recipe_catalog(count: int, rng: np.random.Generator) -> Catalog:
    """`count` recipes. The tags are the cuisine, the main ingredient, then "vegetarian" and "vegan" if so."""
    recipes = [
        (cuisine, title, course, minutes, allergen, ingredient)
        for cuisine, dishes in _DISHES.items()
        for title, course, minutes, allergen, ingredients in dishes
        for ingredient in ingredients.split()
    ]
    if not MIN_ITEMS <= count <= len(recipes):
        raise ValueError(f"the sample world has from {MIN_ITEMS} to {len(recipes)} recipes, not {count}")
    titles, tags, courses, times, allergens = [], [], [], [], []
    for number in rng.permutation(len(recipes))[:count]:
        cuisine, title, course, minutes, allergen, ingredient = recipes[number]
        diet = (
            ()
            if ingredient in _MEATS
            else ("vegetarian",)
            if allergen == "dairy"
            else ("vegetarian", "vegan")
        )
        titles.append(title.format(ingredient.title()))
        tags.append((cuisine, ingredient, *diet))
        courses.append(course)
        times.append(float(minutes + 10 * (ingredient in ("beef", "lamb", "pork"))))
        allergens.append(_ALLERGENS.get(ingredient, allergen))
    ids = [f"recipe-{number + 1}" for number in range(count)]
    columns = {"minutes": times, "course": courses, "allergen": allergens, "source": ["generated"] * count}
    return Catalog(ids, titles, tags, [None] * count, columns)
